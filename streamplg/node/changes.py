"""Changing a running node: its whole setup, or one stream's model. All of it, or none."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from streamplg import wire
from streamplg.control.helm import Helm
from streamplg.errors import ConfigError, StreamplgError
from streamplg.kernels.streams import ALARMS
from streamplg.node.archive import Archive, archived
from streamplg.node.directory import Directory
from streamplg.node.events import Events, kinds_in
from streamplg.node.intake import Intake
from streamplg.node.loops import Loops
from streamplg.node.refusals import Refusal
from streamplg.node.routing import shard_of
from streamplg.node.rules import Rule, first_match, rule_of
from streamplg.node.setup import Recipe, Setup
from streamplg.node.stream import Stream
from streamplg.node.table import Table
from streamplg.node.waiting import Waiting

_WORTH_KEEPING = 10  # samples, for an expired stream's learning to be archived
_Move = tuple[Stream, Table | None]  # without a table, the stream goes


def tried(recipe: Recipe) -> Table:
    """Build a rule and its usual table, which checks them and compiles their kernels."""
    try:
        rule = rule_of(recipe)
        return Table(rule, *rule.usual_shape)
    except (StreamplgError, Refusal) as error:
        raise ConfigError(f"streams {recipe.pattern!r}: {error}") from None


def steering_of(helm: Helm) -> wire.Steering:
    held = helm.mode == "manual" and not np.isnan(helm.manual).all()
    return wire.Steering(
        wire.listed(helm.setpoint), helm.mode, wire.listed(helm.manual) if held else None
    )


def configured(rule: Rule) -> wire.Steering:
    assert rule.controller
    return wire.Steering(wire.listed(rule.controller.setpoint), rule.controller.mode)


def carry_steering(stream: Stream, steered: wire.Steering, before: wire.Steering) -> None:
    """Steer a loop as it was, when its config said `before`.

    An edit of the config counts, but never closes a loop that an operator has left open.
    """
    helm, now = stream.helm, configured(stream.table.rule)
    if steered.mode == before.mode != now.mode:
        steered = wire.Steering(steered.setpoint, now.mode)
    try:
        helm.steer(mode=steered.mode, action=steered.u)
        helm.steer(steered.setpoint if now.setpoint == before.setpoint else now.setpoint)
    except StreamplgError:  # it no longer fits the limits
        helm.steer(now.setpoint, "off")


class Changes:
    """`keep` gets the old state of the streams that start anew or go."""

    def __init__(
        self, directory: Directory, intake: Intake, waiting: Waiting, loops: Loops, events: Events
    ) -> None:
        self._directory, self._intake, self._waiting = directory, intake, waiting
        self._loops, self._events = loops, events
        self.keep: Callable[[Archive], object] = lambda _: None
        self.archives = 0

    def set_up(self, setup: Setup, *, live: bool, only_check: bool = False) -> None:
        """Serve by other rules. While `live`, refuse any that would not fit a running stream."""
        directory, spare = self._directory, [tried(recipe) for recipe in setup.recipes]
        rules = [table.rule for table in spare]
        pinned = {}
        for name, own in directory.pinned.items():
            rule = first_match(rules, name)
            if (
                rule and rule.recipe.model == directory.rule(name).recipe.model
            ):  # else the edit counts
                assert own.recipe.model
                pinned[name] = rule_of(rule.with_model(own.recipe.model))
        same_patterns = [rule.pattern for rule in rules] == [r.pattern for r in directory.rules]
        unchanged = {old for old, new in zip(directory.rules, rules, strict=False) if old is new}
        wanted = [
            (directory.streams[name], pinned.get(name) or first_match(rules, name))
            for table, page in directory.pages()
            if not (same_patterns and table.rule in unchanged)
            for name in filter(None, page.names)
        ]
        moves = self._plan([pair for pair in wanted if pair[0].table.rule is not pair[1]], live)
        if live:
            _check_growth(directory, moves, setup.limits.memory_mb)
        if only_check:
            return
        directory.rules, directory.pinned, directory.limits = rules, pinned, setup.limits
        for table in spare:  # so that no sample waits for the compiler
            directory.adopt(table)
        self._apply(moves, anew=False)
        for rule in rules:
            # A loop that is named in full is watched from now, in case its sensor never starts.
            named = rule.controller and not set(rule.pattern) & set("*?[")
            if named and shard_of(rule.pattern.encode(), setup.shard[1]) == setup.shard[0]:
                with contextlib.suppress(Refusal):
                    directory.stream(rule.pattern, None, 0)

    def load(self, name: str, file: bytes) -> Stream:
        """Serve one stream with a model of its own, from its start."""
        directory = self._directory
        table = tried(directory.rule(name).with_model(file))
        if stream := directory.streams.get(name):
            moves = self._plan([(stream, table.rule)], live=True)
            _check_growth(directory, moves, directory.limits.memory_mb)
            self._apply(moves, anew=True)
        else:
            directory.check_room(table)
            stream = directory.place(name, directory.adopt(table))
        directory.pinned[name] = table.rule
        self._loops.adjust()
        return stream

    def retire(self, streams: list[Stream]) -> None:
        self._archive(
            [s for s in streams if s.table.engine.learners and s.samples >= _WORTH_KEEPING]
        )
        for stream in streams:
            self._remove(stream)

    def _plan(self, wanted: Sequence[tuple[Stream, Rule | None]], live: bool) -> list[_Move]:
        """Find each stream's new table, and change nothing."""
        tables, moves = dict(self._directory.tables), list[_Move]()
        for stream, rule in wanted:
            old, table = stream.table, None
            try:
                if rule:
                    p, l = rule.shape(old.p, old.l)
                    if live and stream.samples and (p != old.p or old.l not in (0, l)):
                        raise ConfigError(f"it is for {p} observations and {l} actions")
                    table = tables[rule, p, l] = tables.get((rule, p, l)) or Table(rule, p, l)
            except (StreamplgError, Refusal) as error:
                if live:
                    sizes = f"{old.p} observations and {old.l} actions"
                    cause = f"the change does not fit {stream.name!r}, which has {sizes}: {error}"
                    raise ConfigError(cause) from None
            moves.append((stream, table))
        return moves

    def _apply(self, moves: list[_Move], *, anew: bool) -> None:
        def goes_on(stream: Stream, table: Table | None) -> bool:
            return table is not None and not anew and table.lineage == stream.table.lineage

        self._archive([s for s, table in moves if not goes_on(s, table) and (anew or s.samples)])
        for stream, table in moves:
            if table is None:
                self._remove(stream)
                continue
            old, kept = stream.table, goes_on(stream, table)
            steered = steering_of(stream.helm) if old.engine.commands else None
            announced = not kept and stream.samples
            self._directory.move(stream, self._directory.adopt(table), with_state=kept)
            if steered and table.engine.commands:
                carry_steering(stream, steered, configured(old.rule))
            if not kept:
                self._loops.unsent.pop(stream, None)
            if old.l != table.l:
                self._intake.drop_actions(stream)
            if announced:
                message = f"The filter restarted with another model: {table.model.summary}."
                self._events.send(stream, "restart", message)
        self._directory.tidy()
        self._loops.adjust()

    def _remove(self, stream: Stream) -> None:
        self._waiting.release(stream)
        for kind in kinds_in(stream.values[ALARMS]):
            self._events.send(stream, kind, "The node no longer has this stream.", active=False)
        self._intake.drop_actions(stream)
        self._directory.remove(stream)
        self._directory.pinned.pop(stream.name, None)

    def _archive(self, streams: list[Stream]) -> None:
        if streams:
            self.archives += 1
            self.keep(archived(self.archives, streams))


def _check_growth(directory: Directory, moves: list[_Move], memory_mb: int) -> None:
    growth = sum((table.blank.nbytes if table else 0) - s.table.blank.nbytes for s, table in moves)
    if growth > 0 and directory.bytes + growth > memory_mb * 2**20:
        raise ConfigError(f"the streams would need more than limits.memory_mb = {memory_mb}")

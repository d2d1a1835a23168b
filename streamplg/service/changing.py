"""A running node's reloads and changes of model."""

import functools
from collections.abc import Callable

import msgspec
import structlog

from streamplg import wire
from streamplg.errors import ConfigError
from streamplg.node.requests import Answer, answer
from streamplg.node.steps import Step
from streamplg.service.config import Config
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from streamplg.service.ports import Ports
from streamplg.service.preparing import prepared
from streamplg.service.slow import Finish, only_checks

KINDS = ("reload", "model", "rollback")

log = structlog.get_logger()


class Changer:
    """`source` reads the config anew."""

    def __init__(
        self, ports: Ports, ledger: Ledger, traffic: Traffic, source: Callable[[], Config]
    ) -> None:
        self._ports, self._ledger, self._traffic, self._source = ports, ledger, traffic, source
        self._node = ledger.node

    def prepare(self, kind: str, name: str, body: bytes) -> Finish:
        directory, store = self._node.directory, self._ledger.store
        running = [table.rule.recipe for table in list(directory.tables.values())]
        if kind == "reload":
            config = self._source()
            self._ports.check_change(config.access)
            tables = prepared(config.setup.recipes, running)
            return functools.partial(self._reload, config, only_checks(body), tables)
        if kind == "model":
            file = msgspec.msgpack.decode(body, type=wire.ModelChange).file
        elif store:
            file = store.last_model(name)
        else:
            raise ConfigError("a node without a state directory has no earlier models")
        recipes = [] if file is None else [directory.rule(name).with_model(file)]
        frame = wire.frame("model", name, wire.ModelChange(file))
        return functools.partial(self._change_model, frame, prepared(recipes, running))

    def _reload(self, config: Config, check: bool, _: object) -> Answer:
        now = self._ledger.tick()
        self._node.changes.set_up(config.setup, live=True, only_check=check)
        if not check:
            self._ledger.note(Step(now, setup=config.setup))
            self._ports.allow(config.access)
            self._traffic.reloads["applied"] += 1
            log.info("config reloaded")
        return {"rules": len(config.setup.recipes), "streams": len(self._node.directory.streams)}

    def _change_model(self, frame: bytes, _: object) -> Answer:
        self._ledger.note(Step(self._ledger.tick(), (), [frame]), len(frame))
        return answer(self._node, frame)

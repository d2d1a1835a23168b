"""What the dashboard knows of a node. Pages share it, so more viewers cost the node no more."""

import asyncio
import contextlib
import functools
import itertools
import math
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from streamplg import wire
from streamplg.dashboard.history import History, View
from streamplg.dashboard.outputs import Outputs
from streamplg.errors import LinkError
from streamplg.service.client import Message, checked_name, request
from streamplg.service.keys import Keys

MAX_FOLLOWED = 32  # streams, beside those that are kept
_LINGER = 120.0  # seconds for which a stream is followed after the last look at it
_PERIOD = 1.0  # seconds between questions to the node
_PATIENCE = 2.0  # seconds without an answer before the node counts as gone
_RETRY = 10.0  # seconds between questions about a stream that the node lacks
_SLICE = 0.03  # seconds; outputs get at most every other slice, and pages the rest
_PAGE = 50  # rows of the fleet
_EVENTS, _EVENTS_SHOWN = 4000, 30


class FleetPage(msgspec.Struct, frozen=True):
    """What a page asks to see of the fleet."""

    search: Annotated[str, msgspec.Meta(max_length=wire.MAX_NAME)] = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0


@dataclass
class _Followed:
    events: deque[Message]  # its own, which a large fleet's would soon push out
    until: float = 0.0
    history: History = field(default_factory=History)
    heard: int = 0  # the history's count at the last status
    asked: float = -math.inf
    error: str | None = None  # why the node gave no status

    @property
    def is_known(self) -> bool:
        """Whether the node has the stream. It logs and counts each question about one it lacks."""
        return self.history.heard > self.heard or (bool(self.history.status) and not self.error)


class Monitor:
    """Follows the streams that are looked at, and those named in `keep` all the time."""

    def __init__(
        self, publish: str, requests: str, keep: Collection[str] = (), keys: Keys | None = None
    ) -> None:
        self._request = functools.partial(request, endpoint=requests, timeout=_PATIENCE, keys=keys)
        self._keep = set(map(checked_name, keep))
        self._outputs = Outputs(publish, keys)
        self._followed: dict[str, _Followed] = {}
        self._events: deque[Message] = deque(maxlen=_EVENTS)
        self._pages: dict[FleetPage, asyncio.Task[Message]] = {}
        self._node: Message = {"state": "connecting", "publish": publish}
        for name in self._keep:
            self._follow(name)

    async def run(self) -> None:
        with self._outputs:
            await asyncio.gather(self._listen(), self._poll())

    async def fleet(self, page: FleetPage) -> Message:
        """Return how the node is, the latest events, and if it answers, a page of its streams."""
        listed = None
        if self._node["state"] in ("live", "mute"):
            if page not in self._pages:
                fields = msgspec.structs.asdict(page) | {"limit": _PAGE}
                self._pages[page] = asyncio.create_task(self._ask("streams", "", fields))
                asyncio.get_running_loop().call_later(_PERIOD, self._pages.pop, page)
            with contextlib.suppress(LinkError):  # the next poll tells why
                listed = await self._pages[page] | {"offset": page.offset, "limit": _PAGE}
        events = list(itertools.islice(reversed(self._events), _EVENTS_SHOWN))
        return {"node": self._node, "fleet": listed, "events": events}

    async def stream(self, view: View) -> Message:
        """Return all that is known of a stream, and follow it for a while."""
        if not wire.is_name(view.name):
            return {"error": "no stream can have this name"}
        followed = self._follow(view.name)
        overdue = time.monotonic() > followed.asked + _RETRY
        if overdue and not followed.is_known and self._node["state"] != "gone":
            await self._ask_status(view.name, followed)
        history = followed.history
        return {
            "error": followed.error,
            "status": history.status or None,
            "horizon": history.horizon,
            "sources": history.columns(view),
            "events": list(reversed(followed.events)),
        }

    def _follow(self, name: str) -> _Followed:
        if name not in self._followed:
            passing = self._followed.keys() - self._keep
            if len(passing) >= MAX_FOLLOWED:
                self._drop(min(passing, key=lambda other: self._followed[other].until))
            own = (event for event in self._events if event["stream"] == name)
            self._followed[name] = _Followed(deque(own, _EVENTS_SHOWN))
            self._outputs.follow(name)
        followed = self._followed[name]
        followed.until = math.inf if name in self._keep else time.monotonic() + _LINGER
        return followed

    def _drop(self, name: str) -> None:
        del self._followed[name]
        self._outputs.drop(name)

    async def _listen(self) -> None:
        while True:
            for message in self._outputs.take(_SLICE):
                if followed := self._followed.get(message["stream"]):
                    followed.history.add(message)
                if message["type"] == "event":
                    message["time"] = time.time()
                    self._events.append(message)
                    if followed:
                        followed.events.append(message)
            await asyncio.sleep(_SLICE)

    async def _poll(self) -> None:
        greeted = time.monotonic()
        while True:
            now = time.monotonic()
            if self._outputs.greeted or self._node["state"] == "gone":
                greeted = now
            self._outputs.greet()
            await self._ask_node(mute=now - greeted > _PATIENCE)
            for name, followed in list(self._followed.items()):
                if name in self._followed and followed.until < now:
                    self._drop(name)
                elif followed.is_known and self._node["state"] != "gone":
                    await self._ask_status(name, followed)
            await asyncio.sleep(_PERIOD)

    async def _ask_node(self, mute: bool) -> None:
        try:
            status = await self._ask("status")
        except LinkError as error:
            self._node |= {"state": "gone", "cause": str(error), "rate": None}
            return
        now, before = time.time(), self._node
        grown = status["samples"] - before.get("samples", math.inf)
        rate = grown / (now - before["time"]) if grown >= 0 and before["state"] != "gone" else None
        self._node |= status | {"state": "mute" if mute else "live", "time": now, "rate": rate}

    async def _ask_status(self, name: str, followed: _Followed) -> None:
        history, followed.asked = followed.history, time.monotonic()
        events, samples = history.events, history.status.get("samples", math.inf)
        try:
            history.update(await self._ask("status", name))
        except LinkError as error:
            followed.heard, followed.error = history.heard, str(error)
            return
        if history.events == events:  # else the answer may be older than an event
            history.settle_alarms()
        unheard = history.status["samples"] != samples and history.heard == followed.heard
        if unheard and name in self._followed:  # it may have moved to another label
            self._outputs.follow(name)
        followed.heard, followed.error = history.heard, None

    async def _ask(self, kind: str, name: str = "", fields: Message | None = None) -> Message:
        return await asyncio.to_thread(self._request, kind, name, fields)

"""Who may do what. The list fails closed: a key that is not on it cannot even connect."""

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from streamplg import wire
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.node.requests import QUESTIONS


class Grant:
    """What one key may do."""

    def __init__(self, name: str, feed: Sequence[str], watch: bool, operate: bool) -> None:
        self.name, self.feeds, self.watches = name, bool(feed), watch or operate
        self._operates, self._feeds_all = operate, "*" in feed
        self._may_feed = re.compile("|".join(map(fnmatch.translate, feed)) or "(?!)").match
        self._roster = b""  # the last list of streams that passed

    def check_feed(self, frame: bytes) -> None:
        if self._feeds_all:
            return
        kind, name, body = wire.split(frame)
        if kind != "tick":
            names = [name]
        else:
            try:
                roster = bytes(msgspec.msgpack.decode(body, type=wire.Tick).streams)
                if roster == self._roster:
                    return
                names = msgspec.msgpack.decode(roster, type=wire.Names)
            except wire.MALFORMED as error:
                raise Refusal(Reason.MALFORMED, f"tick/{name[:60]!r}: {error}") from None
        for name in names:
            if not self._may_feed(name):
                raise Refusal(Reason.FORBIDDEN, f"the key {self.name} may not feed {name[:60]!r}")
        if kind == "tick":
            self._roster = roster

    def check_request(self, kind: str) -> None:
        allowed = self.feeds if kind == "parcel" else self.watches if kind in QUESTIONS else False
        if not (allowed or self._operates):
            raise Refusal(Reason.FORBIDDEN, f"the key {self.name} may not ask for {kind[:60]!r}")

    def screened(self, frame: bytes, refusals: Refusals) -> bytes:
        """Return a request if it is allowed, and a parcel without the frames that are not."""
        kind, session, body = wire.split(frame)
        if kind in wire.FEEDS:
            self.check_feed(frame)
            return frame
        self.check_request(kind)
        if kind != "parcel" or self._feeds_all:
            return frame
        try:
            parcel = msgspec.msgpack.decode(body, type=wire.Parcel)
        except wire.MALFORMED as error:
            raise Refusal(Reason.MALFORMED, f"a parcel: {error}") from None
        allowed = []
        for inner in parcel.frames:
            try:
                self.check_feed(inner)
                allowed.append(inner)
            except Refusal as refusal:
                refusals.add(refusal)
        if len(allowed) == len(parcel.frames):
            return frame
        return wire.frame(kind, session, msgspec.structs.replace(parcel, frames=allowed))


NOBODY = Grant("that is no longer listed", (), False, False)


class Access(NamedTuple):
    secret: bytes  # the node's
    grants: dict[str, Grant]  # by public key

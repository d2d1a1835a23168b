"""Requests, which unlike samples get an answer."""

from typing import Any

import msgspec

from streamplg import wire
from streamplg.errors import ControlError, StreamplgError
from streamplg.node import status
from streamplg.node.node import Node
from streamplg.node.refusals import Reason, Refusal
from streamplg.node.stream import Stream

QUESTIONS = ("status", "streams")  # they change nothing
_decode_parcel = msgspec.msgpack.Decoder(wire.Parcel).decode

Answer = dict[str, Any] | wire.Receipt


def answer(node: Node, frame: bytes) -> Answer:
    """Carry out a request. The answer holds its result, or an `error`."""
    kind, name, body = wire.split(frame)
    try:
        try:
            if kind == "parcel":
                return _receipt(node, name, _decode_parcel(body))
            if kind in wire.FEEDS:
                return _acknowledgement(node, frame, body)
            if kind in ("setpoint", "mode"):
                return _steer(node, name, msgspec.msgpack.decode(body, type=wire.Steering))
            if kind == "model":
                return _model(node, name, msgspec.msgpack.decode(body, type=wire.ModelChange))
            if kind == "forget":
                node.changes.retire([_known(node, name)])
                node.loops.adjust()
                return {}
            if kind == "streams":
                return status.listing(node, msgspec.msgpack.decode(body, type=wire.Listing))
            if kind == "status":
                return status.details(node, _known(node, name)) if name else status.totals(node)
            raise ControlError(f"{kind[:60]!r} is not a request that a node takes")
        except (StreamplgError, *wire.MALFORMED) as error:
            raise Refusal(Reason.MALFORMED, str(error)) from None
    except Refusal as refusal:
        node.refusals.add(refusal)
        return {"error": str(refusal)}


def _receipt(node: Node, session: str, parcel: wire.Parcel) -> wire.Receipt:
    if not wire.is_name(session):
        raise Refusal(Reason.BAD_NAME, f"{session[:60]!r} cannot name a session")
    node.messages += len(parcel.frames)
    if not parcel.age > node.loops.period:
        return node.sessions.unwrap(session, parcel, node.handle)
    with node.loops.delayed(parcel.age):
        return node.sessions.unwrap(session, parcel, node.handle)


def _acknowledgement(node: Node, frame: bytes, body: bytes) -> Answer:
    """A repeat is no error: its sender cannot know that the first had come."""
    refusals = node.refusals
    before = refusals.total - refusals.counts[Reason.LATE]
    node.handle(frame)
    node.messages += 1
    if refusals.total - refusals.counts[Reason.LATE] > before:
        return {"error": refusals.latest}
    return msgspec.structs.asdict(msgspec.msgpack.decode(body, type=wire.Stamp))


def _known(node: Node, name: str) -> Stream:
    if name not in node.directory.streams:
        raise Refusal(Reason.UNMATCHED, f"the node has no stream {name!r}")
    return node.directory.streams[name]


def _steer(node: Node, name: str, change: wire.Steering) -> Answer:
    if node.directory.rule(name).controller is None:
        raise Refusal(Reason.UNMATCHED, f"{name!r} has no controller")
    if change == wire.Steering():
        raise ControlError("give a setpoint, a mode or an action u")
    stream = node.directory.stream(name, None, 0)  # it may be set up before its sensor starts
    stream.helm.steer(change.setpoint, change.mode, change.u)
    if change.mode == "off":  # that cannot wait for the next sample
        stream.helm.go_safe()
        node.loops.send(stream)
    return status.summary(node, stream) | {"warning": stream.helm.unreachable()}


def _model(node: Node, name: str, change: wire.ModelChange) -> Answer:
    if change.file is None:
        stream = _known(node, name)
        return {"file": stream.table.learned(stream.values).to_json()}
    return status.details(node, node.changes.load(name, change.file))

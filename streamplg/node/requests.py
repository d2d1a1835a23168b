"""Requests, which unlike samples get an answer."""

from typing import Any

import msgspec

from streamplg import wire
from streamplg.errors import ControlError
from streamplg.node.directory import Stream
from streamplg.node.node import Node
from streamplg.node.rules import Reason, Refusal

_KINDS = ("status", "setpoint", "mode")


def answer(node: Node, frame: bytes) -> bytes:
    """Return a frame with the request's topic, and a map that holds the result or an `error`."""
    topic, _, body = frame.partition(b"\0")
    topic = topic[: 2 * wire.MAX_NAME]
    try:
        try:
            kind, _, name = topic.decode().partition("/")
            if kind not in _KINDS:
                raise ControlError(f"{kind[:60]!r} is not a request that a node takes")
            if kind != "status":
                result = _steer(node, name, msgspec.msgpack.decode(body, type=wire.Steering))
            else:
                result = _stream_status(_known(node, name)) if name else _node_status(node)
        except (ControlError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(Reason.MALFORMED, str(error)) from None
    except Refusal as refusal:
        node.intake.refuse(refusal)
        result = {"error": str(refusal)}
    return topic + b"\0" + wire.encode(result)


def _known(node: Node, name: str) -> Stream:
    if name not in node.directory.streams:
        raise Refusal(Reason.UNMATCHED, f"the node has no stream {name!r}")
    return node.directory.streams[name]


def _steer(node: Node, name: str, change: wire.Steering) -> dict[str, Any]:
    rule = node.directory.rule(name)
    if rule.controller is None:
        raise Refusal(Reason.UNMATCHED, f"{name!r} has no controller")
    if change == wire.Steering():
        raise ControlError("give a setpoint, a mode or an action u")
    stream = node.directory.stream(name, None, 0)  # it may be set up before its sensor starts
    stream.helm.steer(change.setpoint, change.mode, change.u)
    if change.mode == "off":  # that cannot wait for the next sample
        stream.helm.go_safe()
        node.loops.send(stream)
    return _stream_status(stream) | {"warning": stream.helm.unreachable()}


def _node_status(node: Node) -> dict[str, Any]:
    return {
        "streams": len(node.directory.streams),
        "samples": sum(table.samples for table in node.directory.tables.values()),
        "refusals": {reason.value: count for reason, count in node.intake.refusals.items()},
    }


def _stream_status(stream: Stream) -> dict[str, Any]:
    rule = stream.table.rule
    status = {"rule": rule.pattern, "samples": stream.samples, "next_seq": stream.next_seq}
    if rule.controller is None:
        return status
    helm = stream.helm
    return status | {"setpoint": wire.listed(helm.setpoint), "mode": helm.mode, "fault": helm.fault}

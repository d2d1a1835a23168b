"""Requests, which unlike samples get an answer."""

from typing import Any

from streamplg import wire
from streamplg.node.node import Node
from streamplg.node.rules import Reason, Refusal


def answer(node: Node, frame: bytes) -> bytes:
    """Return a frame with the request's topic, and a map that holds the result or an `error`."""
    topic = frame.partition(b"\0")[0][: 2 * wire.MAX_NAME]
    kind, _, name = topic.decode(errors="replace").partition("/")
    try:
        if kind != "status":
            raise Refusal(Reason.MALFORMED, f"{kind[:60]!r} is not a request that a node takes")
        result = _stream_status(node, name) if name else _node_status(node)
    except Refusal as refusal:
        node.intake.refuse(refusal)
        result = {"error": str(refusal)}
    return topic + b"\0" + wire.encode(result)


def _node_status(node: Node) -> dict[str, Any]:
    return {
        "streams": len(node.directory.streams),
        "samples": sum(table.samples for table in node.directory.tables.values()),
        "refusals": {reason.value: count for reason, count in node.intake.refusals.items()},
    }


def _stream_status(node: Node, name: str) -> dict[str, Any]:
    stream = node.directory.streams.get(name)
    if stream is None:
        raise Refusal(Reason.UNMATCHED, f"the node has no stream {name!r}")
    return {
        "rule": stream.table.rule.pattern,
        "samples": stream.samples,
        "next_seq": stream.next_seq,
    }

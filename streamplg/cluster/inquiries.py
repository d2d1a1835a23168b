"""Requests that a gateway passes to one shard or to all, and the answer that it makes of theirs."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from streamplg import wire
from streamplg.cluster.link import Link
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.node.routing import Router
from streamplg.node.status import trouble
from streamplg.service.ports import Address

MAX_LISTED = 10_000  # a listing's offset and limit together
_PAGE = 1000
_PATIENCE = 120.0  # seconds, since a change of model may have to compile
_MOST_BYTES = 2**27  # of the requests that wait for an answer

Answer = dict[str, Any]


@dataclass
class _Inquiry:
    address: Address
    combine: Callable[[list[Answer]], Answer]
    parts: int
    answers: list[Answer]


class Inquiries:
    def __init__(
        self,
        links: Sequence[Link],
        router: Router,
        refusals: Refusals,
        reply: Callable[[Address, Answer], None],
    ) -> None:
        self._links, self._router, self._refusals, self._reply = links, router, refusals, reply
        # For each shard, by ticket and in order: an inquiry, the frame sent, and a deadline.
        self._open: list[dict[bytes, tuple[_Inquiry, bytes, float]]] = [{} for _ in links]
        self._tickets, self._bytes = itertools.count(), 0

    def ask(self, address: Address, frame: bytes, now: float) -> None:
        kind, name, body = wire.split(frame)
        everyone, combine = range(len(self._links)), _first
        if self._bytes > _MOST_BYTES:
            raise Refusal(Reason.OVER_LIMIT, "too many requests wait for the shards")
        if kind == "status" and not name:
            parts, combine = [(shard, frame) for shard in everyone], self._totals
        elif kind == "streams":
            wanted = msgspec.msgpack.decode(body, type=wire.Listing)
            if (end := wanted.offset + wanted.limit) > MAX_LISTED:
                cause = f"a cluster lists its {MAX_LISTED:,} most troubled streams; search for more"
                raise Refusal(Reason.OVER_LIMIT, cause)
            pages = [
                wire.frame(kind, "", wire.Listing(wanted.search, min(end - first, _PAGE), first))
                for first in range(0, end or 1, _PAGE)
            ]
            parts = list(itertools.product(everyone, pages))
            combine = functools.partial(_listing, wanted, len(pages))
        else:
            parts = self._router.parts(frame)
        inquiry = _Inquiry(address, combine, len(parts), [])
        for shard, part in parts:
            ticket = b"%d" % next(self._tickets)
            self._open[shard][ticket] = inquiry, part, now + _PATIENCE
            self._bytes += len(part) + 512
            if self._links[shard].live:
                self._links[shard].requests.send_multipart([ticket, part])

    def hear(self, shard: int, ticket: bytes, answer: Answer) -> None:
        if ticket in self._open[shard]:
            inquiry, part, _ = self._open[shard].pop(ticket)
            self._bytes -= len(part) + 512
            inquiry.answers.append(answer)
            if len(inquiry.answers) == inquiry.parts:
                failed = [each for each in inquiry.answers if "error" in each]
                self._reply(
                    inquiry.address, _first(failed) if failed else inquiry.combine(inquiry.answers)
                )

    def go_back(self, shard: int) -> None:
        """Ask a shard's new holder what the last had not answered."""
        for ticket, (_, part, _) in self._open[shard].items():
            self._links[shard].requests.send_multipart([ticket, part])

    def tend(self, now: float) -> None:
        for shard, waiting in enumerate(self._open):
            overdue = itertools.takewhile(lambda item: item[1][2] < now, waiting.items())
            for ticket, _ in list(overdue):
                self.hear(shard, ticket, {"error": f"shard {shard} does not answer"})

    def _totals(self, answers: list[Answer]) -> Answer:
        refusals = Counter({reason.value: count for reason, count in self._refusals.counts.items()})
        for answer in answers:
            refusals.update(answer["refusals"])
        totals = {key: sum(answer[key] for answer in answers) for key in ("streams", "samples")}
        return totals | {"refusals": dict(refusals), "shards": len(answers)}


def _first(answers: list[Answer]) -> Answer:
    return answers[0]


def _listing(wanted: wire.Listing, pages: int, answers: list[Answer]) -> Answer:
    streams = {stream["name"]: stream for answer in answers for stream in answer["streams"]}
    ranked = sorted(sorted(streams.values(), key=lambda s: s["name"]), key=trouble, reverse=True)
    totals = {key: sum(answer[key] for answer in answers) // pages for key in ("total", "troubled")}
    return totals | {"streams": ranked[wanted.offset :][: wanted.limit]}

"""The requests socket, without the socket."""

import contextlib
from types import SimpleNamespace

from streamplg.node import Setup, recipe
from streamplg.service.desk import Desk
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from tests.models import heater
from tests.node.harness import frame


def test_samples_get_their_turn_between_two_listings():
    asked, replies = iter([((b"",), frame("streams/"), None)] * 9), []
    ports = SimpleNamespace(waiting_requests=lambda _: asked, reply=lambda *r: replies.append(r))
    ledger = Ledger(Setup([recipe(model=heater())]), None, None)
    with contextlib.closing(Desk(ports, ledger, Traffic(), print)) as desk:
        assert (desk.take(), len(replies)) == (True, 1)

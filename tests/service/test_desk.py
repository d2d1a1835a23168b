"""The requests socket, without the socket."""

from types import SimpleNamespace

from streamplg.node import Setup, recipe
from streamplg.service.desk import Desk
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from streamplg.service.ports import Address
from tests.models import heater
from tests.node.harness import frame


def test_samples_get_their_turn_between_two_listings():
    asked, replies = iter([(Address((b"",), b"streams/\0"), frame("streams/"), 0)] * 9), []
    ports = SimpleNamespace(request_burst=lambda _: asked, reply=lambda *r: replies.append(r))
    Desk(ports, Ledger(Setup([recipe(model=heater())]), None, None), Traffic(), print).take()
    assert len(replies) == 1

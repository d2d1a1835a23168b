"""The requests socket, without the socket."""

import os
import threading
import time
from types import SimpleNamespace

from streamplg.node import Setup, recipe
from streamplg.service.desk import Desk
from streamplg.service.ledger import Ledger
from streamplg.service.metrics import Traffic
from streamplg.service.ports import Address
from streamplg.storage.store import Store
from tests.models import heater
from tests.node.harness import frame


def test_samples_get_their_turn_between_two_listings():
    asked, replies = iter([(Address((b"",), b"streams/\0"), frame("streams/"), 0)] * 9), []
    ports = SimpleNamespace(request_burst=lambda _: asked, reply=lambda *r: replies.append(r))
    Desk(ports, Ledger(Setup([recipe(model=heater())]), None, None), Traffic(), print).take()
    assert len(replies) == 1


def test_nothing_is_acknowledged_before_the_disk_has_it(tmp_path, monkeypatch):
    setup, store, disk = Setup([recipe(model=heater())]), Store(tmp_path), threading.Event()
    asked, replies = [(Address((b"",), b"sample/a\0"), frame("sample/a", y=21.0), 0)], []
    ports = SimpleNamespace(request_burst=lambda _: asked, reply=lambda *r: replies.append(r))
    desk = Desk(ports, Ledger(setup, store, None), Traffic(), print)
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait())
    desk.take()
    time.sleep(0.05)
    desk.tend()
    early = list(replies)
    disk.set()
    store.close()
    desk.tend()
    assert (early, len(replies)) == ([], 1)

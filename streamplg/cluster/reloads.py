"""A gateway's reloads: the shards' setup, and its own list of keys."""

from collections.abc import Callable

from streamplg import wire
from streamplg.cluster.shards import Shards
from streamplg.node.requests import Answer
from streamplg.service.config import Config
from streamplg.service.ports import Address, Ports
from streamplg.service.slow import Finish, SlowRequests, only_checks

_KEYS_ALONE = Address((), wire.topic("keys", ""))


class Reloads(SlowRequests):
    def __init__(self, source: Callable[[], Config], ports: Ports, shards: Shards) -> None:
        super().__init__(ports, self._reload)
        self._source, self._shards, self._setup = source, shards, 0

    def tend(self) -> None:
        # A reload through any gateway must take a key away from all of them.
        latest = max((each.setup for each in self._shards.contacts if each), default=0)
        if latest > self._setup:
            self._setup = latest
            self.begin(_KEYS_ALONE)
        for address, answer in self.finished():
            self._ports.reply(address, answer)

    def _reload(self, kind: str, _: str, body: bytes) -> Finish:
        config, check = self._source(), only_checks(body)
        self._ports.check_change(config.access)
        answer = self._shards.reload(config.setup, only_check=check) if kind == "reload" else {}

        def finish() -> Answer:
            if not check:
                self._ports.allow(config.access)
            return answer

        return finish

"""The HTTP server for /metrics and /ready."""

import socket
import threading
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from streamplg.errors import LinkError


class _QuietHandler(WSGIRequestHandler):
    timeout = 10  # so that an idle connection gives its thread back

    def log_message(self, *_: Any) -> None:
        pass


class MetricsServer:
    """Serves /metrics from `registry`, and /ready from `is_ready`, on a thread of its own."""

    def __init__(self, address: str, is_ready: Callable[[], bool]) -> None:
        self.registry, self._is_ready = CollectorRegistry(), is_ready
        self._metrics = make_wsgi_app(self.registry)
        try:
            parts = urlsplit(f"//{address}")
            if not parts.hostname or parts.port is None:
                raise ValueError("it must be HOST:PORT")

            class Server(ThreadingWSGIServer):
                address_family = socket.AF_INET6 if "[" in address else socket.AF_INET

            self._server = Server((parts.hostname, parts.port), _QuietHandler)
        except (OSError, ValueError) as error:
            raise LinkError(f"cannot serve metrics on {address}: {error}") from None
        self._server.set_app(self._answer)
        self.address = f"{address.rpartition(':')[0]}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return list(self._metrics(request, start))
        status = "200 OK" if self._is_ready() else "503 Service Unavailable"
        status = status if path == "/ready" else "404 Not Found"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

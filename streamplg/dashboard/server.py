"""The web server. It only answers GET, and only to pages that it served itself."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

import msgspec
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, Finish, RequestHandler, StaticFileHandler

from streamplg.dashboard.history import View
from streamplg.dashboard.monitor import FleetPage, Monitor
from streamplg.dashboard.plots import plots
from streamplg.errors import ConfigError, LinkError
from streamplg.service.sockets import is_local

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

Query = TypeVar("Query")


class _Guarded(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        # Another site can point a name of its own at this address, but cannot pose as an address.
        request = self.request
        if request.host_name not in self.settings["hosts"] and not _is_address(request.host_name):
            self._refuse(403, "The dashboard does not go by this name; see its --host option.")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            self._refuse(403, "The dashboard answers only its own page.")

    def _refuse(self, status: int, cause: str) -> NoReturn:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(cause + "\n")


class _File(_Guarded, StaticFileHandler):
    pass


class _Api(_Guarded):
    async def get(self, what: str) -> None:
        # An <img> on another site sends no Origin. It could read nothing, but would cause work.
        if self.request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            self._refuse(403, "The dashboard answers only its own page.")
        monitor: Monitor = self.settings["monitor"]
        if what == "fleet":
            answer = await monitor.fleet(self._query(FleetPage))
        elif what == "stream":
            answer = await monitor.stream(self._query(View))
        else:
            answer = self.settings["plots"]
        self.set_header("Content-Type", "application/json")
        self.write(msgspec.json.encode(answer))

    def _query(self, kind: type[Query]) -> Query:
        try:
            fields = {key: values[-1].decode() for key, values in self.request.arguments.items()}
            return msgspec.convert(fields, kind, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            self._refuse(400, str(error))


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def serve(
    monitor: Monitor,
    bind: str,
    on_ready: Callable[[str], object],
    *,
    hosts: Collection[str] = (),
    insecure: bool = False,
) -> None:
    """Serve the page until interrupted. `on_ready` gets its address, and `hosts` are its names."""
    try:
        parts = urlsplit(f"//{bind}")
        if not parts.hostname or parts.port is None:
            raise ValueError("it must be HOST:PORT")
        if not (insecure or is_local(f"tcp://{bind}")):
            raise ConfigError(
                f"cannot serve on {bind}: anyone who reached it could read every stream; "
                "bind 127.0.0.1, or pass --insecure on a network that you trust"
            )
        sockets = bind_sockets(parts.port, parts.hostname)
    except (OSError, ValueError) as error:
        raise LinkError(f"cannot serve on {bind}: {error}") from None
    names = {name.lower() for name in ("localhost", parts.hostname, socket.gethostname(), *hosts)}
    static = {"path": Path(__file__).with_name("static"), "default_filename": "index.html"}
    routes: list[Any] = [
        (r"/api/(fleet|stream|plots)", _Api),
        (r"/(bokeh\.min\.js)", _File, {"path": settings.bokehjs_path() / "js"}),
        (r"/([\w.]*)", _File, static),
    ]

    async def run() -> None:
        application = Application(
            routes, monitor=monitor, plots=plots(), hosts=names, log_function=lambda _: None
        )
        HTTPServer(application, max_body_size=1024, idle_connection_timeout=60).add_sockets(sockets)
        on_ready(f"http://{bind.rpartition(':')[0]}:{sockets[0].getsockname()[1]}/")
        await monitor.run()

    asyncio.run(run())

"""Serving pages and downloads on loopback. Every address begins with a token."""

from __future__ import annotations

import asyncio
import concurrent.futures
import secrets
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado import httpserver, httputil, ioloop, netutil, routing, web

from instan.errors import InstanError
from instan.runs.storage import saving
from instan.views.explorer.collected import Collected

_LOOPBACK = "127.0.0.1"
# The browser may load nothing from elsewhere. Bokeh's own scripts and styles are inline.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; base-uri 'none'"


class Server:
    """It runs on a thread of its own, so that a prompt or a notebook stays free."""

    def __init__(self, build: Callable[[Any], object], collected: Collected, port: int) -> None:
        try:
            self._sockets = netutil.bind_sockets(port, _LOOPBACK)
        except (OSError, OverflowError) as error:
            raise InstanError(f"Cannot use port {port} ({error}). Name another, or none.") from None
        self.host = f"{_LOOPBACK}:{self._sockets[0].getsockname()[1]}"
        self.token, self.tickets = secrets.token_urlsafe(), set[str]()
        self.url = f"http://{self.host}/{self.token}/"
        # Bokeh's script sends back, whole, a widget that was added after the page had loaded.
        warnings.filterwarnings("ignore", "reference already known")
        started = concurrent.futures.Future[None]()
        serving = self._serve(build, collected, started)
        self.thread = threading.Thread(target=asyncio.run, args=[serving], daemon=True)
        self.thread.start()
        started.result()

    def ticket(self) -> str:
        """An address that works once. Other users can read the arguments that start a browser."""
        self.tickets.add(ticket := secrets.token_urlsafe())
        return f"http://{self.host}/{ticket}"

    def stop(self) -> None:
        if self.thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self.thread.join()

    async def _serve(self, build: Any, collected: Collected, started: Any) -> None:
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        try:
            pages = BokehTornado(
                {"/": Application(FunctionHandler(lambda document: build(document)))},
                prefix=self.token,
                extra_websocket_origins=[self.host],
                extra_patterns=[
                    (r"/(report|fit-\d+)\.(html|pdf|instan)", _Download, {"collected": collected})
                ],
                transforms=[_Policy],
                log_function=lambda handler: None,  # a log would hold the token
            )
            http = httpserver.HTTPServer(guard := _Guard(self, pages))
            http.add_sockets(self._sockets)
            server = BaseServer(ioloop.IOLoop.current(), pages, http)
            server.start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        await self._stopping.wait()
        # Pages are hung up on first: Bokeh fails an assertion if one leaves after it has stopped.
        http.stop()
        for stream in list(guard.streams):
            stream.close()
        await http.close_all_connections()
        await _other_tasks()
        server.stop()
        await _other_tasks()


async def _other_tasks() -> None:
    """Lets them end, with those that they start, unless one hangs."""
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        ended, _ = await asyncio.wait(others, timeout=5)
        if not ended:
            return


class _Guard(routing.Router):
    """Checks each request before any handler sees it, those for scripts and sockets too."""

    def __init__(self, server: Server, pages: web.Application) -> None:
        self.server, self.pages = server, pages
        self.streams = weakref.WeakSet[Any]()  # Tornado forgets those that become web sockets

    def find_handler(self, request: httputil.HTTPServerRequest, **_: Any) -> Any:
        server, pages, first = self.server, self.pages, request.path.lstrip("/").split("/")[0]
        origin = f"http://{server.host}"
        self.streams.add(request.connection.stream)
        # Another site can point its own name at loopback, but cannot send our name as the host.
        if request.host == server.host and request.headers.get("Origin", origin) == origin:
            if secrets.compare_digest(first.encode(), server.token.encode()):
                return pages.find_handler(request)
            if first in server.tickets:
                server.tickets.remove(first)
                onward = {"url": server.url, "permanent": False}
                return pages.get_handler_delegate(request, web.RedirectHandler, onward)
        return pages.get_handler_delegate(request, web.ErrorHandler, {"status_code": 403})


class _Policy(web.OutputTransform):
    def transform_first_chunk(self, status: int, headers: Any, chunk: bytes, *_: Any) -> Any:
        headers["Content-Security-Policy"], headers["Referrer-Policy"] = _POLICY, "no-referrer"
        return status, headers, chunk


class _Download(web.RequestHandler):
    """The report, or a fit by its number. Nothing is left on the server's disk."""

    def initialize(self, collected: Collected) -> None:
        self.collected = collected

    def get(self, stem: str, suffix: str) -> None:
        fits = {f"fit-{k}": fit for k, fit in enumerate(self.collected.fits.values(), 1)}
        if (stem in fits) != (suffix == "instan"):
            raise web.HTTPError(404)
        try:
            content = saving.to_bytes(fits[stem]) if stem in fits else self._report(suffix)
        except InstanError as error:
            self.set_status(500)
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.finish(str(error))
            return
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f'attachment; filename="{stem}.{suffix}"')
        self.finish(content)

    def _report(self, suffix: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return self.collected.report(Path(folder, f"report.{suffix}")).read_bytes()

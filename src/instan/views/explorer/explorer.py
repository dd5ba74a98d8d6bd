"""A running explorer, as its user holds it."""

from __future__ import annotations

import functools
import webbrowser
from typing import Self

from instan.results.draws import Draws
from instan.views.explorer.collected import Collected
from instan.views.explorer.page import Page
from instan.views.explorer.server import Server


class Explorer(Collected):
    """`fits` has those that it was given and the refits that were kept, by name."""

    url = ""  # whoever has it can see the fits

    def __init__(self, fits: dict[str, Draws], port: int) -> None:
        super().__init__(fits)
        self._server = Server(functools.partial(Page, self), self, port)
        self.url = self._server.url

    def open(self) -> None:
        """Show it in the default browser."""
        webbrowser.open(self._server.ticket())

    def wait(self) -> None:
        """Until it is closed."""
        while self._server.thread.is_alive():
            self._server.thread.join(0.2)

    def close(self) -> None:
        self._server.stop()
        for worker in self.workers:
            worker.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"The explorer is at {self.url}"

    def _repr_html_(self) -> str:
        link = f'<a href="{self.url}" target="_blank" rel="noreferrer">Open in a tab</a>'
        frame = f'<iframe src="{self.url}" style="width: 100%; height: 760px; border: 0"></iframe>'
        return frame + link

"""Fitting an edited model, on a thread that a newer request cancels."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from instan.compiler.backend.cancelling import Cancelled, cancelled_by
from instan.compiler.stan.diagnostics import Report
from instan.compiler.stan.source import Source as Text
from instan.compiler.stan.syntax.lexer import Lexer
from instan.errors import InstanError
from instan.results.draws import Draws
from instan.results.source import Source
from instan.runs.chains import Chains
from instan.runs.sampling import sample
from instan.views.explorer.editing import knobs_of_program

_NUMBERS = "prior_numbers_of_the_explorer"


def refit(fit: Draws, source: Source) -> Draws:
    """Sample another model, with the data and the settings of a fit."""
    return _sample(fit, source, {})


def preview(fit: Draws, source: Source) -> Draws:
    """A `refit` whose priors' numbers are data, so that only its first version is compiled."""
    code = source.program.written.code
    found = sorted({x.start: x for x in knobs_of_program(source.program)}.items())
    for number, (_, knob) in reversed(list(enumerate(found, 1))):
        code = f"{code[: knob.start]}{_NUMBERS}[{number}]{code[knob.end :]}"
    numbers = {_NUMBERS: [knob.value for _, knob in found]}
    # A fault is reported by the model as it was written.
    with contextlib.suppress(InstanError):
        if found:
            code = _declaring(code, f"vector[{len(found)}] {_NUMBERS};")
            twin = type(source).again(code, source.name, source.axis_labels, source.cell_names)
            return _sample(fit, twin, _data(fit, source) | numbers)
    return refit(fit, source)


def _declaring(code: str, declaration: str) -> str:
    """The program, with one more variable in its data block."""
    tokens, depth = Lexer(Text(code), (), Report()).tokens, 0
    for token, following in zip(tokens, tokens[1:], strict=False):
        if depth == 0 and token.word == "data":
            return code[: following.end] + declaration + code[following.end :]
        if depth == 0 and token.word not in ("functions", "{"):
            break
        depth += (token.word == "{") - (token.word == "}")
    return f"{code[: token.start]}data {{ {declaration} }} {code[token.start :]}"


def _data(fit: Draws, source: Source) -> dict[str, Any]:
    return dict(source.formulas.data if source.formulas else fit.posterior.data)


def _sample(fit: Draws, source: Source, data: dict[str, Any]) -> Draws:
    old = fit.posterior
    given = data or (None if source.formulas else old.data)
    posterior = type(old)(source, given, old.seed, old.data_labels)
    options = fit.method.options if isinstance(fit.method, Chains) else {"seed": fit.method.seed}
    return sample(posterior, **options, show_progress=False)


class Worker:
    """Runs one job at a time. A job that another has overtaken is dropped, or stopped."""

    def __init__(self) -> None:
        self._turn, self._signal = threading.Lock(), threading.Event()

    def cancel(self) -> None:
        self._signal.set()

    def submit(self, job: Callable[[], None], failed: Callable[[Exception], None]) -> None:
        self.cancel()
        self._signal = signal = threading.Event()

        def work() -> None:
            try:
                with self._turn, cancelled_by(signal):
                    if not signal.is_set():
                        job()
            except Cancelled:
                pass
            except Exception as error:
                failed(error)

        threading.Thread(target=work, name="instan-refit", daemon=True).start()

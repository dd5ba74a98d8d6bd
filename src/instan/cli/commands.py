"""The `instan` command."""

import argparse
import atexit
import contextlib
import functools
import gc
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import instan

FAILED, INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _tune_process()
        _write_utf8()
    parser = _parser()
    known, spare = parser.parse_known_args(arguments)
    if spare:
        is_data = getattr(known, "model", None) and not spare[0].startswith("-")
        hint = ". Each file, and each NAME=VALUE without spaces, needs a --data of its own."
        parser.error(f"unrecognized arguments: {' '.join(spare)}{hint if is_data else ''}")
    options = vars(known)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _protect_inputs(options)
            status: int = options.pop("command")(**options)
        sys.stdout.flush()
        return status
    except instan.InstanError as error:
        if error.fit is not None:
            print(error.fit)
        print(error, file=sys.stderr)
    except MemoryError as error:
        print(f"Out of memory. {error}", file=sys.stderr)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    return FAILED


def _tune_process() -> None:
    """Spare a process of our own some work that takes longer than a small fit."""
    # The chains have the cores, and BLAS's threads would spin from the moment that it is loaded.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports leave no garbage to look for, and the end of the process frees everything.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _write_utf8() -> None:
    """Windows would write a file or a pipe in a code page that lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _protect_inputs(options: dict[str, Any]) -> None:
    """Refuse an output that is one of the inputs, under whatever name."""
    if not os.path.isfile(output := options.get("output", "")):
        return
    for name in ("model", "data", "inits", "inv_metric", "fits", "text", "questions"):
        given = options.get(name, [])
        for text in map(str, given if isinstance(given, list) else [given]):
            for path in (text, text.partition("=")[2]):
                if os.path.exists(path) and os.path.samefile(path, output):
                    raise instan.InstanError(f"{output} is an input too. Name another output.")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(str(message).strip(), end="\n\n", file=sys.stderr)


def _fit(
    method: str, model: str, data: Sequence[str] = (), every_row: bool = False, **options: Any
) -> int:
    if "inits" in options:
        options["inits"] = options["inits"][0] if len(options["inits"]) == 1 else options["inits"]
    sources: Any = [_source(each) for each in data]
    naming: dict[str, Any] = {
        name: options.pop(name) for name in ("family", "prior") if name in options
    }
    if regression := _regression(model, bool(naming)):
        fit = _fit_regression(method, regression, sources, naming, options)
    elif formulas := _formulas(model):
        fit = getattr(instan.FormulaModel(formulas, sources), method)(**options)
    else:
        fit = getattr(instan.Model(model), method)(sources, **options)
    print(fit.format(None) if every_row else fit)
    return INTERRUPTED if method == "sample" and getattr(fit, "interrupted", False) else 0


def _regression(model: str, is_meant: bool) -> str | None:
    """The text of a regression formula, which may stand in place of a file's name."""
    if "~" in model[1:] and not os.path.exists(model):
        return model
    if model.endswith(".stan") and is_meant:
        raise instan.InstanError("--family and --prior go with a formula, not a Stan program.")
    if model.endswith(".stan"):
        return None
    from instan.api.model import read_program
    from instan.formulas.brm.syntax import is_regression

    return text if is_regression(text := read_program(model)) or is_meant else None


def _fit_regression(
    method: str, text: str, sources: Any, naming: dict[str, Any], options: dict[str, Any]
) -> Any:
    if method != "sample":
        return getattr(instan.brm(text, sources or None, **naming, empty=True), method)(**options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Do not trust")  # the printed fit says it
        return instan.brm(text, sources or None, **naming, **options)


def _formulas(path: str) -> str | None:
    """The text of a file that holds formulas, and not a Stan program."""
    if path.endswith(".stan"):
        return None
    from instan.api.model import read_program
    from instan.formulas.ulam.translation import is_formula

    return text if is_formula(text := read_program(path)) else None


def _source(text: str) -> Any:
    """A file's path, or from NAME=VALUE a mapping. The value is JSON, or a table's path."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier() or os.path.exists(text):
        return text
    try:
        return {name: json.loads(value)}
    except ValueError:
        if not os.path.exists(value):
            with contextlib.suppress(ValueError):
                return {name: float(value)}  # JSON has no .5
            raise instan.DataError(
                f"Cannot read {value}: it is no file, and no value such as {name}=2.5 or"
                f' "{name}=[1, 2]".'
            ) from None
    table = instan.read_table(value)
    return {name: table.iloc[:, 0] if table.shape[1] == 1 else table}


def _load(files: Sequence[str]) -> Any:
    return instan.load(files[0] if len(files) == 1 else files)


def _summary(files: Sequence[str], every_row: bool = False, **options: Any) -> int:
    fit = _load(files)
    print(fit.format(None) if every_row else fit)
    if options:
        fit.save_csvfiles(**options)
    return 0


def _demo(seed: int) -> int:
    from instan.cli import demo

    print(demo.INTRODUCTION, demo.PROGRAM, sep="\n", flush=True)
    print(instan.Model(code=demo.PROGRAM).sample(demo.DATA, seed=seed))
    return 0


def _compare(fits: Sequence[str], **options: Any) -> int:
    print(instan.compare(_named(fits), **options))
    return 0


def _report(fits: Sequence[str], output: str, text: str | None = None, **options: Any) -> int:
    from instan.files.files import read_text

    kind = instan.Markdown if options.pop("markdown", False) else str
    if text is not None:
        options["text"] = kind(read_text(text))
    print(instan.report(_named(fits), output, **options))
    return 0


def _explore(fits: Sequence[str], browser: bool = True, **options: Any) -> int:
    instan.explore(_named(fits), browser=browser, wait=True, **options)
    return 0


def _key(questions: str, output: str, fits: Sequence[str] = ()) -> int:
    key = instan.make_key(questions, _one_or_named(fits))
    key.save(output)
    print(f"{key} is in {output}.")
    return 0


def _mark(answers: str, key: str, fits: Sequence[str] = ()) -> int:
    print(marks := instan.mark(answers, key, _one_or_named(fits)))
    return 0 if marks.passed else FAILED


def _one_or_named(paths: Sequence[str]) -> Any:
    fits = _named(paths)
    return fits if len(fits) > 1 else next(iter(fits.values()), None)


def _named(paths: Sequence[str]) -> dict[str, Any]:
    """Each fit under its file's name, without the folders, which may name the user."""
    fits: dict[str, Any] = {}
    for number, path in enumerate(paths, 1):
        name = os.path.splitext(os.path.basename(os.path.abspath(path)))[0]
        fits[f"{name} ({number})" if name in fits else name] = instan.load(path)
    return fits


def _check(file: str, format: str, data: Sequence[str] = (), **naming: Any) -> int:
    from instan.api.model import read_program
    from instan.compiler.stan.diagnostics import render

    sources = [_source(each) for each in data] or None
    if regression := _regression(file, bool(naming)):
        from instan.formulas.brm.translation import check as check_regression

        found = check_regression(
            regression, sources, file if file != regression else None, **naming
        )
    elif formulas := _formulas(file):
        from instan.formulas.ulam.translation import check

        found = check(formulas, sources, file)
    else:
        found = instan.check(read_program(file), file)
        if sources and not any(diagnostic.severity == "error" for diagnostic in found):
            with warnings.catch_warnings(action="ignore"):  # they are among those found
                model = instan.Model(file)
            model.bind(sources)
    if format == "json":
        print(json.dumps([diagnostic._asdict() for diagnostic in found], indent=2))
    else:
        print(render(found) or f"No faults found in {file}.")
    return FAILED if any(diagnostic.severity == "error" for diagnostic in found) else 0


def _number_or_path(text: str) -> float | str:
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("instan", description=instan.__doc__)
    parser.add_argument("--version", action="version", version=f"instan {instan.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Any, purpose: str) -> Any:
        """Add a command, and return its `add_argument`. Options left out keep their defaults."""
        added = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        added.set_defaults(command=run)
        return added.add_argument

    def with_data(add: Any) -> None:
        add(
            "--data",
            action="append",
            metavar="FILE|NAME=VALUE",
            help="JSON, R dump, CSV, Excel, Parquet, .rda or .rds; may be given several times",
        )
        add("--family", metavar="R", help="of a regression formula (default: gaussian)")
        add(
            "--prior", action="append", metavar="R", help="such as 'prior(normal(0, 1), class = b)'"
        )

    def fitting(method: str, purpose: str) -> Any:
        add = command(method, functools.partial(_fit, method), purpose)
        add("model", metavar="MODEL", help="a Stan program, a file of formulas, or 'y ~ x'")
        with_data(add)
        add("--seed", type=int, metavar="N", help="equal seeds give equal draws (default: random)")
        add(
            "--inits",
            type=_number_or_path,
            action="append",
            metavar="FILE|R",
            help="initial values, once or for each chain, or their radius",
        )
        return printing(add)

    def printing(add: Any) -> Any:
        add("--all", dest="every_row", action="store_true", help="do not shorten long variables")
        return add

    add = fitting("sample", "draw from a posterior, and print estimates and a verdict")
    add("--output", metavar="FILE", help="save the fit; after a kill, the same command resumes")
    add("--output-dir", metavar="FOLDER", help="write Stan CSV files there")
    add("--store", nargs="*", metavar="NAME", help="the derived variables to keep (default: all)")
    add("--save-warmup", action="store_true", help="keep the warm-up's draws too")
    add("--algorithm", choices=["nuts", "metropolis", "hmc", "gibbs"], help="default: nuts")
    add("--leapfrog-steps", type=int, metavar="N", help="in each path of hmc (default: chosen)")
    add("--chains", type=int, metavar="N", help="default: 4")
    add("--parallel-chains", type=int, metavar="N", help="default: one for each core")
    add("--threads-per-chain", type=int, metavar="N", help="default: the cores over the chains")
    add("--iter-warmup", type=int, metavar="N", help="default: until warm-up has settled")
    add("--iter-sampling", type=int, metavar="N", help="for each chain (default: 1000)")
    add("--min-ess", type=float, metavar="N", help="draw on until each parameter has this ESS")
    add("--timeout", type=float, metavar="SECONDS", help="stop then, with the draws made so far")
    add("--thin", type=int, metavar="N", help="keep every Nth draw")
    add("--adapt-delta", type=float, metavar="P", help="the acceptance rate to aim for")
    add("--max-treedepth", type=int, metavar="N", help="default: 10")
    add("--metric", choices=["diag_e", "low_rank", "dense_e", "unit_e"], help="default: chosen")
    add("--inv-metric", metavar="FILE", help="a metric file, which holds inv_metric")
    add("--step-size", type=float, metavar="X", help="the first of warm-up (default: chosen)")
    add(
        "--no-adapt",
        dest="adapt_engaged",
        action="store_false",
        help="keep the step size and the metric as they are given",
    )
    add(
        "--no-reparameterize",
        dest="reparameterize",
        action="store_false",
        help="sample in Stan's own coordinates",
    )
    add(
        "--progress",
        dest="show_progress",
        action=argparse.BooleanOptionalAction,
        help="default: in a terminal, after a second",
    )

    add = fitting("optimize", "find the mode of a posterior")
    add("--jacobian", action="store_true", help="find it on the unconstrained scale")
    add("--iter", type=int, metavar="N", help="the most iterations (default: 10000)")

    add = printing(
        command("summary", _summary, "print the estimates and verdict of an earlier run")
    )
    add("files", nargs="+", metavar="FIT", help="a saved fit, or Stan CSV files or their folder")
    add("--output-dir", dest="dir", metavar="FOLDER", help="write Stan CSV files there")

    add = command("compare", _compare, "rank earlier runs by how well they predict")
    add("fits", nargs="+", metavar="FIT", help="a saved fit, or a folder of Stan CSV files")
    add("--func", choices=["WAIC", "PSIS", "DIC", "kfold"], help="default: WAIC")
    add("--weights", choices=["akaike", "stacking"], help="default: akaike")
    add("--of", metavar="NAME", help="the observed variable, or one that holds log likelihoods")

    add = command("report", _report, "write a report on earlier runs")
    add("fits", nargs="+", metavar="FIT", help="a saved fit, or a folder of Stan CSV files")
    add("-o", "--output", metavar="FILE", default="report.html", help=".html, .pdf or .md")
    add("--title")
    add("--text", metavar="FILE", help="paragraphs of your own")
    add("--markdown", action="store_true", help="read those as Markdown, with $ mathematics")
    add("--details", action="store_true", help="say what the sampler chose for itself")
    add("--prob", type=float, metavar="P", help="of the intervals (default: 0.9)")
    add("--digits", choices=["strict"], help="round left of the decimal point too")

    add = command("explore", _explore, "look into earlier runs in a browser, and refit them")
    add("fits", nargs="+", metavar="FIT", help="a saved fit, or a folder of Stan CSV files")
    add("--port", type=int, metavar="N", help="default: a free one")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")

    add = command("key", _key, "make a key against which students can mark their answers")
    add("questions", metavar="QUESTIONS", help="a file of lines such as `slope = mean(beta)`")
    add("--fit", dest="fits", action="append", metavar="FIT", help="a saved reference fit")
    add("-o", "--output", metavar="FILE", default="key.json")

    add = command("mark", _mark, "say which answers agree with a key")
    add("answers", metavar="ANSWERS", help="a file of lines such as `slope = -1.2`")
    add("key", metavar="KEY")
    add("--fit", dest="fits", action="append", metavar="FIT", help="your own, for the MCSE")

    add = command("check", _check, "list the faults of a program without running it")
    add("file", metavar="FILE", help="a Stan program, a file of formulas, or 'y ~ x'")
    with_data(add)
    add("--format", choices=["text", "json"], default="text")

    add = command("demo", _demo, "fit a hierarchical model to a textbook's data")
    add("--seed", type=int, metavar="N", default=2)
    return parser

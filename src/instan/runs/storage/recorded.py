"""Draws that come without a program that runs: from Stan CSV, or from a saved fit."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from instan.errors import DataError, warn
from instan.files import stan_csv
from instan.files.files import PathLike
from instan.files.layout import Layout
from instan.results import findings
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.verdict import Finding

Array = np.ndarray

# What CmdStanPy leaves beside the chains: their unconstrained paths, or a Laplace fit's mode.
_BY_PRODUCT = re.compile(r"[-_]diagnostic([-_]\d+)?\.csv$|-opt-\d+\.csv$")


class Recorded(Method):
    """Chains with the statistics of the sampler that made them."""

    name = "recorded"
    remedy = "Run the chains for longer, until each ESS is above {}."
    max_treedepth: int

    def __init__(self, statistics: dict[str, Array], max_treedepth: int, chains: int) -> None:
        super().__init__(statistics=statistics)
        self.max_treedepth = max_treedepth
        diverged = statistics.get("divergent__", np.empty((chains, 0)))
        self.divergences = np.count_nonzero(diverged, axis=1)  # in each chain

    def findings(self, draws: Draws) -> list[Finding]:
        found = super().findings(draws)
        if {"divergent__", "treedepth__", "energy__"} <= set(self.statistics) and draws.values.size:
            found += findings.transitions(self.statistics, self.max_treedepth)
        return found


def recorded(
    layout: Layout, values: Array, statistics: dict[str, Array], max_treedepth: int | None
) -> Draws:
    return Draws(layout, Recorded(statistics, max_treedepth or 10, len(values)), (values, []))


def from_csv(source: PathLike | Sequence[PathLike]) -> Draws:
    """The chains in some Stan CSV files, in a folder, or that a pattern with `*` matches."""
    paths = _paths(source) if isinstance(source, str | os.PathLike) else list(map(Path, source))
    paths = [path for path in paths if not path.name.endswith(("_config.json", "_metric.json"))]
    if not paths:
        raise DataError(f"There is no Stan CSV file in {source}.")
    for path in paths:
        if not stan_csv.is_stan_csv(path):
            what = "neither a saved fit nor" if len(paths) == 1 else "not"
            raise DataError(f"{path} is {what} a Stan CSV file.")
    chains = [stan_csv.read_chain(path) for path in paths]
    first = chains[0]
    for chain in chains:
        if (chain.names, chain.settings.get("model")) != (first.names, first.settings.get("model")):
            raise DataError(f"{first.path} and {chain.path} come from different models.")
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        chains = _one_run(chains, source)
    lengths = [len(chain.rows) for chain in chains]
    if len(set(lengths)) > 1:
        message = f"The chains have {lengths} draws. Each has been cut to {min(lengths)}."
        warn(message)
    table = np.stack([chain.rows[: min(lengths)] for chain in chains])
    layout, order = stan_csv.arrange(first.names, first.path)
    statistics = {x: table[:, :, i].copy() for i, x in enumerate(first.names) if x.endswith("__")}
    depth = first.settings.get("max_depth", "")
    return recorded(
        layout, table[:, :, order], statistics, int(depth) if depth.isdecimal() else None
    )


def _paths(source: PathLike) -> list[Path]:
    if Path(source).is_dir():
        found = filter(stan_csv.is_stan_csv, sorted(Path(source).glob("*.csv")))
        return [path for path in found if not _BY_PRODUCT.search(path.name)]
    if "*" in str(source) and not Path(source).exists():
        return [Path(name) for name in sorted(glob.glob(str(source))) if name.endswith(".csv")]
    return [Path(source)]


def _one_run(chains: list[stan_csv.Chain], source: PathLike) -> list[stan_csv.Chain]:
    """In the order of their numbers. Two with one number are from different runs."""
    numbers = {chain.path: chain.settings.get("id", chain.path.name) for chain in chains}
    for number, count in Counter(numbers.values()).items():
        if count > 1:
            names = ", ".join(path.name for path in numbers if numbers[path] == number)
            raise DataError(
                f"{source} holds several runs, since {names} are each chain {number}. List the"
                " files of one run, or give a pattern with * that matches only those."
            )
    return sorted(chains, key=lambda chain: numbers[chain.path].zfill(9))

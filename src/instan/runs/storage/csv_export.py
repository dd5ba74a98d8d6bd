"""Any draws as the Stan CSV files of a run of CmdStan."""

import datetime
import math
from pathlib import Path

import numpy as np

from instan.files import stan_csv
from instan.files.files import PathLike, make_folder
from instan.inference import COLUMNS
from instan.inference.settings import check_whole
from instan.results.draws import Draws
from instan.runs.chains import Chains


def save_csvfiles(draws: Draws, folder: PathLike, sig_figs: int | None) -> list[Path]:
    check_whole("sig_figs", sig_figs, 1, 18, optional=True)
    run, layout = _describe(draws), draws.layout
    draws = draws.method.with_warmup(draws)
    # Readers know two kinds of chain, by their columns: NUTS, and one that does not move.
    statistics = COLUMNS[:2] if run.inv_metric is None else COLUMNS
    found = draws.method.statistics
    names = [*statistics, *stan_csv.column_names(layout)]
    is_int = [x.dtype is int for x in layout.variables]
    whole = [False] * len(statistics) + np.repeat(
        is_int, [x.size for x in layout.variables]
    ).tolist()
    order, paths = layout.stan_order(), _free_paths(make_folder(folder), run.model, draws.chains)
    for chain, path in enumerate(paths):
        rows = np.zeros((draws.num_draws_sampling, len(names)))
        rows[:, len(statistics) :] = draws.values[chain][:, order]
        for i, name in enumerate(statistics):
            rows[:, i] = found[name][chain] if name in found else 0
        stan_csv.write_chain(path, chain + 1, run, names, rows, sig_figs, whole)
    return paths


def _describe(draws: Draws) -> stan_csv.Description:
    chains = draws.method
    if not isinstance(chains, Chains):
        # Draws that were read back keep their statistics, but their metric is not known.
        is_nuts = set(COLUMNS) <= set(draws.method.statistics)
        return stan_csv.Description(
            "draws",
            0,
            draws.num_draws_sampling,
            max_depth=chains.max_treedepth or 10,
            inv_metric=np.ones(1) if is_nuts else None,
        )
    settings, adaptation, thin = chains.settings, chains.adaptation, int(chains.thin)
    name, count = draws.posterior.model.name, draws.num_draws_sampling * thin
    if not draws.posterior.dimension:
        return stan_csv.Description(name, settings.seed, count, thin=thin)
    warmup = int(adaptation.iterations)
    if math.ceil(warmup / thin) != chains.num_draws_warmup:
        warmup = chains.num_draws_warmup * thin
    return stan_csv.Description(
        name,
        settings.seed,
        count,
        warmup,
        chains.run.warmup_draws.shape[1] > 0,
        thin,
        int(settings.max_treedepth),
        float(adaptation.step_size),
        adaptation.variances,
    )


def _free_paths(folder: Path, model: str, chains: int) -> list[Path]:
    """Named by the time, as CmdStanPy names them, so that no run overwrites another."""
    time = datetime.datetime.now()
    while True:
        stem = f"{stan_csv.plain_name(model)}-{time:%Y%m%d%H%M%S}"
        paths = [folder / f"{stem}_{chain + 1}.csv" for chain in range(chains)]
        if not any(path.exists() for path in paths):
            return paths
        time += datetime.timedelta(seconds=1)

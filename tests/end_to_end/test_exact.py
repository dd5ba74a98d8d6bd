"""On targets with exact answers, a run at its defaults is right or is flagged."""

import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
with mock.patch.object(sys, "path", [str(BENCHMARKS), *sys.path]):
    worst_error = runpy.run_path(str(BENCHMARKS / "calibration.py"))["worst_error"]

OWN = sorted(path.parent.name for path in BENCHMARKS.glob("exact/*/model.stan"))
EVERYDAY = ["absent", "difference", "mild", "saturation", "spike", "stick", "tones", "wrapped"]
# A density with jumps in it, and more modes than can be weighed.
UNCURED = {"change", "slab"}


@pytest.mark.parametrize("name", OWN + EVERYDAY)
def test_a_trusted_run_is_right(name):
    folder = BENCHMARKS / ("exact" if name in OWN else "everyday") / name
    posterior = instan.Model(folder / "model.stan").bind(folder / "data.json")
    answers = json.loads((folder / "exact.json").read_text())
    for seed in range(3):
        fit = posterior.sample(seed=seed)
        if fit.verdict.trusted:
            assert worst_error(fit, answers) < 5.5, fit
        if fit.verdict.trusted or name in UNCURED:
            return
    pytest.fail(f"Three runs were flagged: {fit}")

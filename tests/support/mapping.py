"""The checks that every learned map has to pass."""

import contextlib
import dataclasses
import inspect

import numpy as np
import pytest
from support.invariance import move, mutant, same_distribution

from instan.compiler.backend import native
from instan.inference import extend, sample
from instan.inference.maps import stages as maps
from instan.inference.metric import Metric
from instan.inference.nuts import trees
from instan.inference.team import Team
from instan.inference.vectors import pad


def changed(target, chosen, **coefficients):
    """The same maps with some other coefficients."""
    if not coefficients:
        return chosen
    return maps.Maps.restored(target, chosen.coefficients | coefficients)


@contextlib.contextmanager
def without_jacobian(chosen, kind, folder):
    """A planted bug in one stage."""
    edit = "return jacobian", "return 0.0 * jacobian"
    stage, broken = chosen.get(kind), mutant(inspect.getmodule(kind), folder, edit)
    sound, stage.forward = stage.forward, native(broken.place)
    try:
        yield
    finally:
        stage.forward = sound


def new_team(target):
    team = Team(target, 1, 5, trees.points_needed(4))
    team.chains[0].deepest, team.chains[0].step = 4, 0.4
    return team


def assert_consistent(target, points, q, rebound=None, **other):
    """The maps take `points` to `q`, and their gradients and Jacobian match differences.

    Differences are taken with `other` coefficients, or under the maps `rebound`: at a good fit,
    terms of a pull-back vanish.
    """
    team, u, d = new_team(target), points.u[:20], target.dimension
    team.install(points.maps, team.metric)
    np.testing.assert_allclose(team.evaluate(u)[1], points.gradients[:20], rtol=1e-6, atol=1e-7)

    def forward(row):
        padded = pad(row)
        jacobian = native(maps.forward)(team.workspaces[0], team.maps, padded, team.chains[0].work)
        return padded[:d], jacobian

    np.testing.assert_allclose([forward(row)[0] for row in u], q[:20], rtol=1e-8, atol=1e-9)
    team.install(rebound or changed(target, points.maps, **other), team.metric)
    slopes = [(team.evaluate(u + h)[0] - team.evaluate(u - h)[0]) / 2e-5 for h in 1e-5 * np.eye(d)]
    np.testing.assert_allclose(team.evaluate(u)[1].T, slopes, rtol=1e-5, atol=1e-5)
    for row in u:
        slopes = [(forward(row + h)[0] - forward(row - h)[0]) / 2e-6 for h in 1e-6 * np.eye(d)]
        assert forward(row)[1] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


def keeps_the_target(target, points, q, exact):
    """Whether the exact draws `q` stay like `exact` as they move."""
    team = new_team(target)
    team.install(points.maps, Metric.diagonal(points.u.mean(axis=0), points.u.std(axis=0)))
    draws, _ = move(team, trees._advance, team.metric.whiten(points.u), 5)
    assert (np.abs(draws - q).max(axis=1) > 0.1).mean() > 0.5, "too little movement"
    return same_distribution(draws, exact)


def assert_resumes_unless_damaged(target, settings, names):
    run, longer = (sample(target, dataclasses.replace(settings, iter_sampling=n)) for n in (10, 20))
    np.testing.assert_array_equal(extend(target, settings, run, 10).draws, longer.draws)
    for name in names:
        values = run.state[f"maps.{name}"]
        damaged = values + target.dimension if values.dtype == int else values[1:]
        broken = dataclasses.replace(run, state=run.state | {f"maps.{name}": damaged})
        with pytest.raises(ValueError, match="state"):
            extend(target, settings, broken, 1)

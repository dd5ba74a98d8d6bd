import numpy as np
import pytest
from scipy import optimize
from support.densities import density

from instan.compiler.backend import native
from instan.compiler.ir.subset import Floats
from instan.inference.chain import DENSE, DIAGONAL, LOW_RANK, Z, evaluate
from instan.inference.lbfgs import Memory, climb
from instan.inference.metric import Metric, from_hessian, from_points
from instan.inference.team import Team


def covariance_of(metric):
    inverse = metric.whiten(metric.centre + np.eye(len(metric.scale)))
    return np.linalg.inv(inverse @ inverse.T)


def fit(covariance, points, kind="auto", cost=1000.0):
    x = points - points.mean(axis=0)
    g = -np.linalg.solve(covariance, x.T).T
    return from_points(np.zeros(len(covariance)), x, g, kind, cost)


def draws(covariance, count):
    noise = np.random.default_rng(0).normal(size=(count, len(covariance)))
    return noise @ np.linalg.cholesky(covariance).T


def condition(metric, covariance):
    values = np.linalg.eigvals(np.linalg.solve(covariance_of(metric), covariance)).real
    return values.max() / values.min()


@pytest.mark.parametrize("seed", range(5))
def test_a_few_points_from_anywhere_recover_a_gaussian(seed):
    random = np.random.default_rng(seed)
    root = random.normal(size=(4, 6)) * 10 ** random.uniform(-4, 4, (4, 1))
    covariance = root @ root.T
    points = random.uniform(5, 6, (6, 4)) * np.sqrt(np.diag(covariance))
    metric = fit(covariance, points, "dense_e")
    assert condition(metric, covariance) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(metric.variances, np.diag(covariance), rtol=1e-4)


def test_a_regression_on_years_is_whitened():
    design = np.c_[np.ones(40), np.arange(1980, 2020)]
    covariance = np.linalg.inv(design.T @ design)
    assert condition(fit(covariance, draws(covariance, 12)), covariance) < 1.01
    scale = np.array([1.0, 0.01])
    hessian = design.T @ design * np.outer(scale, scale)
    assert condition(from_hessian(np.zeros(2), scale, hessian, "auto", 50.0), covariance) < 1.01


def test_the_form_follows_the_correlations():
    random = np.random.default_rng(1)
    independent = np.diag(10 ** random.uniform(-3, 3, 300))
    metric = fit(independent, draws(independent, 100))
    assert metric.form == DIAGONAL and condition(metric, independent) < 1.01

    factors = random.normal(size=(300, 3))
    shared = np.eye(300) + factors @ factors.T
    metric = fit(shared, draws(shared, 200))
    assert metric.form == LOW_RANK and metric.rank <= 8 and condition(metric, shared) < 3

    walk = np.minimum.outer(*[np.arange(1.0, 41)] * 2)
    metric = fit(walk, draws(walk, 200))
    assert metric.form == DENSE and condition(metric, walk) < 1.5
    assert fit(walk, draws(walk, 200), "diag_e").form == DIAGONAL


def test_a_mild_correlation_is_corrected_only_when_gradients_are_dear():
    chain = 0.3 ** np.abs(np.subtract.outer(*[np.arange(48)] * 2))
    cheap, dear = (fit(chain, draws(chain, 400), cost=cost).rank for cost in (1.0, 1e5))
    assert cheap == 0 and dear > 24


def test_noise_in_the_gradients_is_not_taken_for_correlation():
    x, noise = np.random.default_rng(2).normal(size=(2, 200, 400))
    assert from_points(np.zeros(400), x, 0.5 * noise - x, "auto", 1e5).rank == 0


def test_a_coordinate_that_has_not_moved_gives_no_fit():
    x = np.random.default_rng(3).normal(size=(20, 3)) * [1, 0, 1]
    with np.errstate(all="ignore"):
        assert from_points(np.zeros(3), x, -x, "auto", 50.0) is None


def test_a_given_covariance_is_kept():
    covariance = np.array([[4.0, -1.9, 0], [-1.9, 1, 0], [0, 0, 1e-6]])
    np.testing.assert_allclose(
        covariance_of(Metric.of_covariance(covariance)), covariance, 1e-9, 1e-15
    )


def rosenbrock(env: int, q: Floats, out: Floats) -> float:
    value, out[0] = 0.0, 0.0
    for i in range(len(q) - 1):
        gap = q[i + 1] - q[i] * q[i]
        value -= 100.0 * gap * gap + (1.0 - q[i]) ** 2
        out[i] += 400.0 * gap * q[i] + 2.0 * (1.0 - q[i])
        out[i + 1] = -200.0 * gap
    return value


@pytest.mark.parametrize("d", [2, 13])
def test_lbfgs_climbs_about_as_fast_as_scipy(d):
    start = np.resize([-1.2, 1.0], d)
    peer = optimize.minimize(optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B")
    team = Team(density(rosenbrock, d), 1, 0, 2)
    (chain,), (workspace,) = team.chains, team.workspaces
    team.place(start[None])
    chain.value = native(evaluate)(workspace, chain, chain.points[0])
    memory = Memory.empty(chain.points.shape[2], 10)
    while chain.value < -1e-12 and native(climb)(workspace, chain, memory):
        assert chain.gradients < 2 * peer.nfev
    np.testing.assert_allclose(team.positions(Z)[0], peer.x, atol=1e-4)

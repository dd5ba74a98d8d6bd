import numpy as np
import pytest
from support.densities import density, funnel, standard_normal

from instan.compiler.backend import native
from instan.compiler.ir.subset import routine
from instan.inference.chain import MOMENTUM, Chain, Z, evaluate
from instan.inference.nuts import integrator
from instan.inference.team import Team


@routine()
def travel(chain: Chain, step: float, count: int, matched: bool) -> float:
    """Move point 0, and return the change in energy."""
    start = integrator.energy_at(chain.points[0], evaluate(chain, chain.points[0]))
    kick, drift = integrator.coefficients(step, matched)
    energy = start
    for done in range(2 * count):
        energy, reversible = integrator.stride(chain, done & 1, 1 - (done & 1), kick, drift, energy)
        chain.reversible = reversible
    return energy - start


class Orbit:
    def __init__(self, gradient, z, momentum):
        self.team = Team(density(gradient, len(z)), 1, 0, 3)
        self.chain = self.team.chains[0]
        self.state = self.chain.points[0, Z : MOMENTUM + 1 : MOMENTUM, : len(z)]
        self.state[:] = z, momentum

    def travel(self, step, pairs, matched=False):
        return native(travel)(self.team.workspaces[0], self.chain, step, pairs, matched)


@pytest.mark.parametrize("matched", [False, True])
def test_steps_reverse(matched):
    start = np.random.default_rng(1).normal(size=(2, 11))
    orbit = Orbit(funnel, *start)
    orbit.travel(0.1, 10, matched)
    assert np.abs(orbit.state - start).max() > 0.5
    orbit.travel(-0.1, 10, matched)
    np.testing.assert_allclose(orbit.state, start, atol=1e-10)


@pytest.mark.parametrize("matched", [False, True])
def test_the_energy_error_is_of_second_order(matched):
    start = np.random.default_rng(2).normal(size=(2, 3))
    coarse, fine = (Orbit(funnel, *start).travel(0.5 / n, n, matched) for n in (50, 100))
    assert coarse / fine == pytest.approx(4, rel=0.01)


def test_matched_steps_follow_a_standard_normal_exactly():
    z, momentum = np.random.default_rng(3).normal(size=(2, 20))
    orbit = Orbit(standard_normal, z, momentum)
    assert orbit.travel(2 * np.sin(1.1 / 2), 1, matched=True) == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(orbit.state[0], z * np.cos(2.2) + momentum * np.sin(2.2))


def test_halving_gets_through_a_neck_where_plain_steps_diverge():
    start = [-3.0, 0.05], [0.0, 1.0]
    assert not abs(Orbit(funnel, *start).travel(0.5, 1)) < 1000
    orbit = Orbit(funnel, *start)
    orbit.chain.halvings = 4
    assert abs(orbit.travel(0.5, 1)) <= 2 * integrator.TOLERANCE

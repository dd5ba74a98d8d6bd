"""The tree as plain Python, on a made-up orbit: exact balance, and a recursive twin."""

import collections
import types

import numpy as np
import pytest
from support.invariance import mutant

from instan.inference.chain import MOMENTUM, POINT_ROWS, Q, Z
from instan.inference.nuts import trees

SEEDS = range(12)


class Orbit:
    """States at whole numbers, which circle unevenly, and some of which diverge or are cut off."""

    def __init__(self, seed, length, turn, faults):
        random = np.random.default_rng(seed)
        angles = np.cumsum(random.uniform(0, 2 * turn, length))
        self.z = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self.momenta = np.stack([-np.sin(angles), np.cos(angles)], axis=1)
        self.momenta += random.normal(0, 0.5, (length, 2))
        self.energies = np.where(random.random(length) < faults, np.inf, random.normal(size=length))
        self.cut_after = random.random(length) < faults

    def turns(self, a, b):
        a, b = sorted((a, b))
        return min(self.momenta[[a, b]] @ (self.z[b] - self.z[a])) < 0

    def put(self, point, index):
        point[Z, :2], point[MOMENTUM, :2], point[Q, 0] = self.z[index], self.momenta[index], index

    def stride(self, chain, start, end, kick, drift, before):
        index = int(chain.points[start, Q, 0])
        after = index + int(np.sign(drift))
        assert before == pytest.approx(self.energies[index])
        self.put(chain.points[end], after)
        chain.steps += 1
        return self.energies[after], not self.cut_after[min(index, after)]

    def transition(self, module, start, deepest, chance):
        points = np.zeros((module.points_needed(deepest), POINT_ROWS, 2))
        self.put(points[0], start)
        value = 0.5 * self.momenta[start] @ self.momenta[start] - self.energies[start]
        chain = types.SimpleNamespace(points=points, here=0, value=value, deepest=deepest, steps=0)
        chain.chance, chain.log_density, chain.reached, chain.latest = chance, 0, 0, 0
        chain.space, stats = types.SimpleNamespace(matched=False), np.zeros(7)
        module.tree(chain, 1.0, stats)
        return int(points[chain.here, Q, 0]), int(stats[trees.DEPTH]), chain.steps

    def attach(self, module, monkeypatch):
        monkeypatch.setattr(module, "stride", self.stride)
        monkeypatch.setattr(module, "copy_point", np.copyto)
        monkeypatch.setattr(module, "exp", np.exp)
        monkeypatch.setattr(module, "whole", int)
        monkeypatch.setattr("instan.inference.nuts.integrator.whole", int)


def outcomes(run):
    """The probability of each result of `run(chance)`, from every way its chances can fall."""
    found, waiting = collections.Counter(), [()]
    while waiting:
        script, taken, odds = waiting.pop(), [], []

        def chance(part, total, script=script, taken=taken, odds=odds):
            if part >= total:
                return True
            if len(taken) >= len(script):
                waiting.append((*taken, False))
            taken.append(script[len(taken)] if len(taken) < len(script) else True)
            odds.append(part / total if taken[-1] else 1 - part / total)
            return taken[-1]

        result = run(chance)
        found[result] += np.prod(odds)
    return found


def imbalance(module, monkeypatch, seed):
    """The largest gap between the flows each way, and the flow between distant states."""
    orbit = Orbit(seed, 32, 0.55, 0.04)
    orbit.attach(module, monkeypatch)
    starts = [start for start in range(8, 24) if orbit.energies[start] < np.inf]
    flow = np.zeros((32, 32))
    for start in starts:
        ends = outcomes(lambda chance, at=start: orbit.transition(module, at, 3, chance)[0])
        assert sum(ends.values()) == pytest.approx(1)
        flow[start, list(ends)] = np.exp(-orbit.energies[start]) * np.array(list(ends.values()))
    flow = flow[np.ix_(starts, starts)]
    return np.abs(flow - flow.T).max(), np.triu(flow, 4).sum()


def test_transitions_are_in_detailed_balance(monkeypatch):
    errors, long_moves = np.transpose([imbalance(trees, monkeypatch, seed) for seed in SEEDS])
    assert errors.max() < 1e-12 and long_moves.sum() > 1


@pytest.mark.parametrize(
    "bug",
    [
        ("        if growing:\n", "        if not divergent and reversible:\n"),
        ("chance(leaf_weight, new_weight)", "chance(leaf_weight, new_weight - leaf_weight)"),
        (" or _turns(points, b, d, step)", ""),
    ],
    ids=["kept invalid subtree", "biased inner merge", "one-sided U-turn test"],
)
def test_planted_bugs_break_the_balance(bug, tmp_path, monkeypatch):
    broken = mutant(trees, tmp_path, bug)
    assert any(imbalance(broken, monkeypatch, seed)[0] > 1e-4 for seed in SEEDS)


def recursive_tree(orbit, start, deepest, flips):
    """The depth and the number of steps, as Stan's recursion finds them."""
    steps = 0

    def merges(a, b, c, d):
        return not (orbit.turns(a, d) or orbit.turns(a, c) or orbit.turns(b, d))

    def valid(first, size, sign):
        nonlocal steps
        if size == 1:
            steps += 1
            return orbit.energies[first] < np.inf and not orbit.cut_after[min(first, first - sign)]
        middle, last = first + sign * size // 2, first + sign * (size - 1)
        halves = valid(first, size // 2, sign) and valid(middle, size // 2, sign)
        return halves and merges(first, middle - sign, middle, last)

    near, far, sign = start, start, 1
    for depth in range(deepest):
        if flips[depth]:
            near, far, sign = far, near, -sign
        if not valid(near + sign, 2**depth, sign):
            return depth, steps
        before, near = near, near + sign * 2**depth
        if not merges(far, before, before + sign, near):
            return depth + 1, steps
    return deepest, steps


def test_deep_trees_stop_where_the_recursive_algorithm_does(monkeypatch):
    random, depths = np.random.default_rng(0), set()
    for seed in range(300):
        orbit = Orbit(seed, 300, 10 ** random.uniform(-1.5, 0), 0.002)
        orbit.momenta = np.gradient(orbit.z, axis=0) + orbit.momenta * 0.01
        orbit.energies[150] = 0.0
        orbit.attach(trees, monkeypatch)
        flips = random.random(7) < 0.5
        coins = iter(flips)

        def chance(part, total, coins=coins):
            return next(coins) if (part, total) == (1.0, 2.0) else random.random() * total < part

        _, *found = orbit.transition(trees, 150, 7, chance)
        assert tuple(found) == recursive_tree(orbit, 150, 7, flips)
        depths.add(found[0])
    assert depths >= set(range(2, 8))

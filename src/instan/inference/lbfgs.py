"""Limited-memory BFGS, which climbs the density that a chain sees, one step at a time."""

from math import inf

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, Floats2, halted, interrupted, lanes, routine, sqrt
from instan.inference.chain import GRADIENT, Chain, Z, evaluate
from instan.inference.vectors import aligned, whole

_TRIALS = 40


class Memory(Record):
    """The latest steps and falls in the gradient, in rings, and what they say of the curvature."""

    steps: Floats2
    falls: Floats2
    curvatures: Floats
    weights: Floats
    count: int
    diagonal: Floats  # of the inverse Hessian
    direction: Floats
    promise: float  # the slope along the last direction: twice the rise that was expected

    @classmethod
    def empty(cls, width: int, history: int) -> "Memory":
        rows, scalars = aligned(2 * history + 2, width), aligned(2, history)
        rows[-1] = 1.0
        return cls(
            steps=rows[:history],
            falls=rows[history:-2],
            curvatures=scalars[0],
            weights=scalars[1],
            direction=rows[-2],
            diagonal=rows[-1],
        )


def forget(memory: Memory) -> None:
    memory.count = 0
    for i in lanes(whole(len(memory.diagonal))):
        memory.diagonal[i] = 1.0


@routine()
def dot(a: Floats, b: Floats) -> float:
    result = 0.0
    for i in lanes(whole(len(a))):
        result += a[i] * b[i]
    return result


@routine("out")
def add_scaled(out: Floats, factor: float, other: Floats) -> None:
    for i in lanes(whole(len(out))):
        out[i] += factor * other[i]


def _choose_direction(memory: Memory, gradient: Floats) -> None:
    """Nocedal's two loops."""
    direction, history = memory.direction, len(memory.steps)
    kept = min(memory.count, history)
    for i in lanes(whole(len(direction))):
        direction[i] = gradient[i]
    for age in range(kept):
        k = (memory.count - 1 - age) % history
        memory.weights[k] = dot(memory.steps[k], direction) / memory.curvatures[k]
        add_scaled(direction, -memory.weights[k], memory.falls[k])
    for i in lanes(whole(len(direction))):
        direction[i] *= memory.diagonal[i]
    for age in range(kept):
        k = (memory.count - kept + age) % history
        excess = memory.weights[k] - dot(memory.falls[k], direction) / memory.curvatures[k]
        add_scaled(direction, excess, memory.steps[k])


def _remember(memory: Memory, before: Floats2, after: Floats2, curvature: float) -> None:
    """Keep a step, and update the diagonal as Gilbert and Lemaréchal (1989) do."""
    k = memory.count % len(memory.steps)
    step, fall, diagonal = memory.steps[k], memory.falls[k], memory.diagonal
    memory.curvatures[k] = curvature
    memory.count += 1
    fall_norm, step_norm = 0.0, 0.0
    for i in lanes(whole(len(step))):
        step[i], fall[i] = after[Z, i] - before[Z, i], before[GRADIENT, i] - after[GRADIENT, i]
        fall_norm += fall[i] * fall[i] * diagonal[i]
        step_norm += step[i] * step[i] / diagonal[i]
    for i in lanes(whole(len(step))):
        left = max(1.0 - step[i] * step[i] / (diagonal[i] * step_norm), 0.0)
        updated = curvature / (fall_norm * left / diagonal[i] + fall[i] * fall[i])
        diagonal[i] = updated if 1e-100 < updated < 1e100 else diagonal[i]


@routine()
def climb(chain: Chain, memory: Memory) -> bool:
    """Move the chain, which stands at an evaluated point 0 or 1, uphill. False if it cannot."""
    here, there = chain.points[chain.here], chain.points[1 - chain.here]
    direction = memory.direction
    _choose_direction(memory, here[GRADIENT])
    slope = dot(direction, here[GRADIENT])
    memory.promise = slope
    if not 0.0 < slope < inf:
        return False
    length = 1.0 if memory.count > 0 else min(1.0, 1.0 / sqrt(slope))
    short, long = 0.0, inf
    # Search for a length that meets the weak Wolfe conditions.
    for trial in range(_TRIALS):
        for i in lanes(whole(len(direction))):
            there[Z, i] = here[Z, i] + length * direction[i]
        value = evaluate(chain, there)
        if interrupted() or halted():
            return False
        new_slope = dot(direction, there[GRADIENT])
        rise = value - chain.value
        if not (1e-4 * length * slope <= rise < inf and abs(new_slope) < inf):
            long = length
            peak = 0.5 * slope * length / (slope * length - rise)
            length = short + (long - short) * min(0.5, max(0.1, peak))
        elif new_slope > 0.9 * slope and long == inf and trial < _TRIALS // 2:
            short, length = length, 4.0 * length
        else:
            if new_slope < slope:
                _remember(memory, here, there, length * (slope - new_slope))
            chain.here, chain.value, chain.log_density = 1 - chain.here, value, chain.latest
            return True
    return False

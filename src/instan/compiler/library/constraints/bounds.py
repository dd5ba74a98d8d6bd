"""Constraints on one scalar. An infinite bound is no bound."""

from math import inf

from instan.compiler.ir.maths import exp, log, log1p
from instan.compiler.ir.subset import require
from instan.compiler.library.declare import constraint


@constraint("lower")
class Lower:
    @staticmethod
    def constrain(free: float, low: float) -> tuple[float, float]:
        return (free, 0.0) if low == -inf else (low + exp(free), free)

    @staticmethod
    def unconstrain(x: float, low: float) -> float:
        return x if low == -inf else log(x - low)

    @staticmethod
    def holds(x: float, low: float) -> bool:
        return x >= low


@constraint("upper")
class Upper:
    @staticmethod
    def constrain(free: float, high: float) -> tuple[float, float]:
        return (free, 0.0) if high == inf else (high - exp(free), free)

    @staticmethod
    def unconstrain(x: float, high: float) -> float:
        return x if high == inf else log(high - x)

    @staticmethod
    def holds(x: float, high: float) -> bool:
        return x <= high


@constraint("lower_upper")
class Interval:
    @staticmethod
    def constrain(free: float, low: float, high: float) -> tuple[float, float]:
        require(low < high, "the lower bound {} must be below the upper bound {}", low, high)
        if low == -inf:
            return Upper.constrain(free, high)
        if high == inf:
            return Lower.constrain(free, low)
        # Measured from the nearer bound. Each side is the whole smooth map, so 0 is no kink.
        falling = -free if free > 0.0 else free
        odds = exp(falling)
        gap = (high - low) * (odds / (1.0 + odds))
        value = high - gap if free > 0.0 else low + gap
        return value, log(high - low) + falling - 2.0 * log1p(odds)

    @staticmethod
    def unconstrain(x: float, low: float, high: float) -> float:
        if low == -inf:
            return Upper.unconstrain(x, high)
        if high == inf:
            return Lower.unconstrain(x, low)
        return log(x - low) - log(high - x)

    @staticmethod
    def holds(x: float, low: float, high: float) -> bool:
        return x >= low and x <= high


def _check_affine(offset: float, scale: float) -> None:
    require(abs(offset) < inf, "the offset is {}, but must be finite", offset)
    valid = scale > 0.0 and scale < inf
    require(valid, "the multiplier is {}, but must be positive and finite", scale)


@constraint("offset_multiplier")
class Affine:
    @staticmethod
    def constrain(free: float, offset: float, scale: float) -> tuple[float, float]:
        _check_affine(offset, scale)
        return offset + scale * free, log(scale)

    @staticmethod
    def unconstrain(x: float, offset: float, scale: float) -> float:
        _check_affine(offset, scale)
        return (x - offset) / scale

    @staticmethod
    def holds(x: float, offset: float, scale: float) -> bool:
        return True

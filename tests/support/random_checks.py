"""Comparing a compiled random program with the interpreter, in value and in gradient."""

import random

import numpy as np
from scipy.special import expit
from support.interpreter import Interpreter
from support.random_programs import PanelWriter, Writer, panel_data, random_data

import instan

DATA_FOR = {Writer: random_data, PanelWriter: panel_data}


def differences(posterior, q, step=1e-6):
    lp = lambda x: posterior.log_density_gradient(x)[0]  # noqa: E731
    return np.array([(lp(q + h) - lp(q - h)) / (2 * step) for h in step * np.eye(len(q))])


def interpreted(code, data, q):
    a, s, v, b, c = np.split(q, np.cumsum([1, 1, data["N"], data["K"]]))
    share = expit(c)
    values = {"a": a[0], "s": np.exp(s[0]), "v": v, "b": b, "c": 3 * share - 1}
    return Interpreter(code, data | values).target + s[0] + np.log(3 * share * (1 - share)).sum()


def close(ours, expected, tolerance):
    return np.linalg.norm(np.subtract(ours, expected)) <= tolerance * np.linalg.norm(expected)


def case(writer, seed):
    source = random.Random(seed)
    return writer(source, constants=True).program(), DATA_FOR[writer](source)


def disagreement(writer, seed, step=1e-6):
    """What is wrong with one program at one point, or None.

    The interpreter is slow, so it gives the slope in one random direction. Each element of the
    gradient is compared with differences of the compiled value.
    """
    code, data = case(writer, seed)
    posterior, rng = instan.Model(code=code).bind(data), np.random.default_rng(seed)
    q, direction = rng.normal(size=(2, posterior.dimension)) * 0.7
    lp, gradient = posterior.log_density_gradient(q)
    wanted, ahead, behind = (interpreted(code, data, q + h * direction) for h in (0, step, -step))
    slope = (ahead - behind) / (2 * step)
    if not close(lp, wanted, 1e-10):
        return f"the value is {lp}, not {wanted}"
    if not abs(gradient @ direction - slope) <= 1e-6 * np.linalg.norm(gradient):
        return f"the slope is {gradient @ direction}, not {slope}"
    if not close(gradient, differences(posterior, q, step), 1e-5):
        return "the gradient is not that of the compiled value"
    return None

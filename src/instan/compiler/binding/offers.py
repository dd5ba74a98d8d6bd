"""New data, coded as the fitted data were."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Offer(NamedTuple):
    arrays: Mapping[str, np.ndarray] = {}  # some of a program's inputs
    unknown: Sequence[str] = ()  # names that the program does not have
    faults: Mapping[str, str] = {}  # why an input that was given cannot be used, if it is needed
    latents: Mapping[str, np.ndarray] = {}  # values for parameters that go by row
    varied: frozenset[str] = frozenset()  # inputs that count as changed, whatever their values
    hints: Mapping[str, str] = {}  # on why a name of the user's is absent

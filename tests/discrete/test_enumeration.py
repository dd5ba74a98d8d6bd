"""The density, its gradient, the probabilities and the draws, against brute force."""

import pytest
from support.random_discrete import compare


@pytest.mark.filterwarnings("ignore::instan.InstanWarning")
@pytest.mark.parametrize("seed", [*range(14), 157, 199])
def test_a_random_program_equals_its_enumeration(seed):
    compare(seed)

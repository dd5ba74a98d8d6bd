import pytest
from support import line_fit

import instan


@pytest.fixture(scope="session")
def model():
    return instan.Model(code=line_fit.CODE, model_name="line")


@pytest.fixture
def fit(model):
    return model.sample(line_fit.DATA, seed=1, iter_sampling=200, save_warmup=True)

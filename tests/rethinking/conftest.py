import pytest
from support.shared import shared


@pytest.fixture
def local_data(monkeypatch):
    monkeypatch.setenv("INSTAN_DATA", str(shared("data")))

"""The shared folder beside the repository, and the suite of cases in it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(*parts):
    """A path in the shared folder. Without it the test is skipped, or fails under CI."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{path} is absent: this test reads the shared folder beside the repository")
    return path


@dataclass(frozen=True)
class Case:
    """A folder of the suite. Nothing is read, and so nothing skipped, until a test asks."""

    name: str

    def __str__(self):
        return self.name

    @property
    def model_path(self):
        return shared("suite", self.name, "model.stan")

    @property
    def data_path(self):
        return shared("suite", self.name, "data.json")

    @property
    def code(self):
        return self.model_path.read_text()

    @property
    def data(self):
        return json.loads(self.data_path.read_text())

    @property
    def reference(self):
        return json.loads(shared("suite", self.name, "reference.json").read_text())


def every_case(but=()):
    """A decorator that runs a test on each suite case, passed as `case`."""
    names = sorted(path.parent.name for path in SHARED.glob("suite/*/model.stan")) or ["absent"]
    cases = [Case(name) for name in names if name not in but]
    return pytest.mark.parametrize("case", cases, ids=str)

"""Numbers of draws as users write them, which is often 1e4."""

from typing import Any

from instan.inference.settings import check_whole


def whole(value: Any) -> Any:
    """A float without a fraction as an int. Anything else is left for its own check."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def count_of(name: str, value: Any, least: int = 1, optional: bool = False) -> Any:
    check_whole(name, value := whole(value), least, optional=optional)
    return value

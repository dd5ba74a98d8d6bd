"""What a run keeps in memory, and whether that will fit."""

from collections.abc import Iterable, Sequence

from instan.errors import SamplingError, warn
from instan.files.layout import Variable
from instan.results.free_memory import available

DERIVED_BYTES = 500_000_000  # of derived variables that a fit stores unasked
_ALWAYS_FITS = 200_000_000
_WORTH_TELLING = 2_000_000_000


class TooLarge(SamplingError):
    """Something would not fit in memory, and was not begun."""


def amount(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:,.3g} {unit}" if size < 999.5 else f"{size:,.0f} {unit}"


def require(size: int, what: str, way_out: str) -> None:
    if size > _ALWAYS_FITS and size > (free := available()):
        raise TooLarge(f"{what} would take {amount(size)}, and {amount(free)} is free. {way_out}")


def require_run(draws: int, dimension: int, stored: Sequence[Variable]) -> int:
    """Refuse a run that cannot fit, and otherwise return its size."""
    # A fit holds points, statistics and variables, and a second copy of them while it grows.
    size = 8 * draws * (dimension + 7 + sum(each.size for each in stored))
    derived = sum(each.size for each in stored if each.block != "parameters")
    way_out = "Keep fewer with thin, iter_sampling or chains"
    way_out += ", or leave out derived variables with store=[]." if derived > dimension else "."
    require(2 * size, f"Making {draws:,} draws", way_out)
    return size


def plan(
    variables: Sequence[Variable], dimension: int, draws: int, store: Iterable[str] | None
) -> list[Variable]:
    """The variables to store. The rest are computed on demand. Large sizes are announced."""
    derived = [each for each in variables if each.block != "parameters"]
    if store is None:
        left = _largest(derived, DERIVED_BYTES // (8 * max(draws, 1)))
    else:
        names = {store} if isinstance(store, str) else set(store)
        if unknown := names - {_stem(each) for each in variables}:
            listed = ", ".join(sorted(map(str, unknown)))
            raise SamplingError(f"store names {listed}, which the program does not have.")
        left = [each for each in derived if _stem(each) not in names]
    stored = [each for each in variables if each not in left]
    size = require_run(draws, dimension, stored)
    if left and store is None:
        stems = ", ".join(dict.fromkeys(map(_stem, left)))
        warn(
            f"{stems} would take {amount(8 * draws * sum(x.size for x in left))}, and"
            f" will be computed on demand; the rest takes {amount(size)}. To choose, name the"
            " derived variables to keep in store=[...]."
        )
    elif size > _WORTH_TELLING:
        warn(f"The draws will take {amount(size)}.")
    return stored


def _stem(variable: Variable) -> str:
    return variable.name.split(".")[0]


def _largest(variables: list[Variable], room: int) -> list[Variable]:
    """The largest variables, without which the rest have no more than `room` cells."""
    stems, cells = set(), 0
    for each in sorted(variables, key=lambda each: each.size):
        cells += each.size
        if cells > room:
            stems.add(_stem(each))
    return [each for each in variables if _stem(each) in stems]

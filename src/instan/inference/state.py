"""The frozen kernel and the chains' positions, as plain arrays that may be saved."""

from collections.abc import Mapping

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.blas import one_thread
from instan.inference.chain import Z
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.stages import (
    BLOCK_NAMES,
    MOST_LEVELS,
    MOST_TERMS,
    MOST_WARPED,
    SPREAD_NAMES,
    Maps,
)
from instan.inference.metric import Metric
from instan.inference.modes.jumps import Jumps
from instan.inference.modes.weights import Gaussians
from instan.inference.nuts.trees import points_needed
from instan.inference.team import Team

STATE_VERSION = 1  # to be raised whenever a name goes or its meaning changes
CHAIN_STATE = (
    *("key", "iteration", "transition", "step", "jitter", "halvings", "deepest"),
    *("path_length", "path_step", "tree_share", "repeats"),
)
_STAGES = (
    {"warped", "given", "standard", "terms", "warp"},
    {"kind", "offset", "width"},
    {"sources", "intervals", "shear"},
    {"level", "spans", "precision", "pull"},
    {"drivers", "coupling"},
    *map(set, (BLOCK_NAMES, SPREAD_NAMES)),
)


def capture(team: Team) -> dict[str, Array]:
    state = {key: np.array([getattr(chain, key) for chain in team.chains]) for key in CHAIN_STATE}
    state |= {f"metric.{name}": value for name, value in vars(team.metric).items()}
    if team.maps is not None:
        state |= {f"maps.{name}": value for name, value in team.maps.coefficients.items()}
    if (jumps := team.jumps) is not None:
        state |= {"jumps.centres": jumps.centres, "jumps.roots": jumps.roots}
        state["jumps.allowed"] = np.array([jumps.allowed])
    return state | {"z": team.positions(Z)}


def needs_warmup(state: Mapping[str, Array]) -> bool:
    """Whether it holds a map that there no longer is."""
    return "maps.links" in state


def restore(team: Team, state: Mapping[str, Array]) -> None:
    """Raises KeyError or ValueError for a state that does not fit: machine code checks nothing."""
    maps, metric = (
        {key.removeprefix(part): state[key] for key in state if key.startswith(part)}
        for part in ("maps.", "metric.")
    )
    if "transition" not in state:  # saved before runs could be thinned
        state = {**state, "transition": state["iteration"] * np.maximum(state["repeats"], 1)}
    chains, d, rank = len(team.chains), team.dimension, np.size(metric["stretch"])
    _need(state, {"z": (chains, d)} | dict.fromkeys(CHAIN_STATE, (chains,)))
    _need(metric, {"centre": (d,), "scale": (d,), "basis": (rank, d), "stretch": (rank,)})
    room = (len(team.chains[0].points) - points_needed(0)) // (points_needed(1) - points_needed(0))
    _within(state, "deepest", max(room, 0) + 1)
    _within(state, "halvings", 16)
    _within(state, "repeats", 2**16)
    for name in ("iteration", "transition", "path_length"):
        _within(state, name, 2**61)
    sited = not {"level", "members"}.isdisjoint(maps)
    if rank > d or len(metric) != 4 or (sited and team.density.sites is None):
        raise ValueError("the sampler's state belongs to another model")
    quadratics = maps.pop("quadratics", None)
    _check_maps(maps, d)
    maps = {name: np.ascontiguousarray(value) for name, value in maps.items()}
    bound = Maps(team.density, None, **maps) if maps or quadratics is not None else None
    if bound and quadratics is not None:
        latents = Latents.of(team, np.inf)
        if latents is None or "members" in maps or quadratics.shape != (2, latents.cuts):
            raise ValueError("the sampler's state belongs to another model")
        latents.bind(bound, quadratics.astype(float))
    with one_thread(d):
        team.install(bound, Metric(**metric))
        if any(key.startswith("jumps.") for key in state):
            team.jumps = _jumps(state, d)
    team.place(state["z"])
    for name in CHAIN_STATE:
        for chain, value in zip(team.chains, state[name], strict=True):
            setattr(chain, name, value)


def _jumps(state: Mapping[str, Array], d: int) -> Jumps:
    count = len(state["jumps.centres"])
    _need(state, {"jumps.centres": (count, d), "jumps.roots": (count, d, d), "jumps.allowed": (1,)})
    _within({"jumps.allowed": state["jumps.allowed"] - 1}, "jumps.allowed", count)
    gaussians = Gaussians(*(state[f"jumps.{name}"].astype(float) for name in Gaussians._fields))
    return Jumps(gaussians, int(state["jumps.allowed"][0]))


def _check_maps(maps: Mapping[str, Array], d: int) -> None:
    if set(maps) != set().union(*(stage for stage in _STAGES if not stage.isdisjoint(maps))):
        raise ValueError("the sampler's state holds incomplete maps")

    def count(name: str) -> int:
        return len(maps.get(name, ()))

    lists = "warped", "given", "sources", "drivers", "members", "noises"
    warped, given, sources, drivers, members, noises = map(count, lists)
    terms, levels, groups = map(count, ("terms", "spans", "extents"))
    shapes: dict[str, tuple[int, ...]] = {
        **{name: (count(name),) for name in lists},
        **dict.fromkeys(("kind", "offset", "width", "level", "precision", "pull", "group"), (d,)),
        **{"standard": (2, given), "terms": (terms, 2), "spans": (levels, 2)},
        **{"warp": (terms + 1, warped * (warped + 3) // 2)},
        **{"intervals": (sources,), "shear": (sources, d), "coupling": (drivers, d)},
        **{"sited": (members,), "force": (members,), "curvature": (members, members)},
        **{"exponents": (noises,), "extents": (groups, 2)},
        **{"census": (3, groups), "widening": (groups, groups)},
    }
    _need(maps, {name: shapes[name] for name in maps})
    ends = dict.fromkeys(lists, d) | dict.fromkeys(("spans", "extents"), d + 1)
    ends |= {"terms": MOST_TERMS, "intervals": 2}
    for name, values in maps.items():
        if name in ends:
            _within(maps, name, ends[name])
        elif values.dtype != float:
            raise ValueError(f"{name} in the sampler's state does not hold floats")
    too_many = max(warped, given, sources, drivers, members, groups) > d
    bad_warp = "warp" in maps and (
        d > MOST_WARPED or terms >= MOST_TERMS or (maps["terms"][:, 1] >= given).any()
    )
    if too_many or levels > MOST_LEVELS or bad_warp:
        raise ValueError("the maps in the sampler's state are too large")


def _need(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} in the sampler's state should have shape {shape}")


def _within(arrays: Mapping[str, Array], name: str, end: int) -> None:
    values = arrays[name]
    if values.dtype != np.int64 or ((values < 0) | (values >= end)).any():
        raise ValueError(f"{name} in the sampler's state should hold whole numbers below {end}")

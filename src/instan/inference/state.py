"""The frozen kernel and the chains' positions, as plain arrays that may be saved."""

from collections.abc import Mapping

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.blas import one_thread
from instan.inference.chain import Z
from instan.inference.maps.latent.fitting import Latents
from instan.inference.maps.stage import Form
from instan.inference.maps.stages import Maps
from instan.inference.metric import Metric
from instan.inference.modes.jumps import Jumps
from instan.inference.modes.weights import Gaussians
from instan.inference.nuts.trees import points_needed
from instan.inference.surrogate.kernel import Surrogate
from instan.inference.team import Team

STATE_VERSION = 1  # to be raised whenever a name goes or its meaning changes
_ANOTHER_MODEL = "the sampler's state belongs to another model"
CHAIN_STATE = (
    *("key", "iteration", "transition", "step", "jitter", "halvings", "deepest"),
    *("path_length", "path_step", "tree_share", "repeats"),
)


def capture(team: Team) -> dict[str, Array]:
    state = {key: np.array([getattr(chain, key) for chain in team.chains]) for key in CHAIN_STATE}
    state |= {f"metric.{name}": value for name, value in vars(team.metric).items()}
    if team.maps is not None:
        state |= {f"maps.{name}": value for name, value in team.maps.coefficients.items()}
    if (jumps := team.jumps) is not None:
        state |= {"jumps.centres": jumps.centres, "jumps.roots": jumps.roots}
        state["jumps.allowed"] = np.array([jumps.allowed])
    if team.surrogate is not None:
        state |= {f"surrogate.{name}": value for name, value in team.surrogate.saved.items()}
    return state | {"z": team.positions(Z)}


def needs_warmup(state: Mapping[str, Array]) -> bool:
    """Whether it holds a map that there no longer is."""
    return "maps.links" in state


def restore(team: Team, state: Mapping[str, Array]) -> None:
    """Raises KeyError or ValueError for a state that does not fit: machine code checks nothing."""
    maps, metric, surrogate = (
        {key.removeprefix(part): state[key] for key in state if key.startswith(part)}
        for part in ("maps.", "metric.", "surrogate.")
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
    if rank > d or len(metric) != 4:
        raise ValueError(_ANOTHER_MODEL)
    bound = _maps(team, maps) if maps else None
    with one_thread(d):
        team.install(bound, Metric(**metric))
        if any(key.startswith("jumps.") for key in state):
            team.jumps = _jumps(state, d)
    team.surrogate = Surrogate.restored(surrogate, d) if surrogate else None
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


def _maps(team: Team, saved: dict[str, Array]) -> Maps:
    quadratics = saved.pop("quadratics", None)
    maps = Maps.restored(team.density, saved)
    if quadratics is None:
        return maps
    if (latents := Latents.of(team, np.inf)) is None:
        raise ValueError(_ANOTHER_MODEL)
    Form((2, latents.cuts)).check("quadratics", quadratics)
    return Maps(maps, latents.map(quadratics))


def _need(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} in the sampler's state should have shape {shape}")


def _within(arrays: Mapping[str, Array], name: str, end: int) -> None:
    Form(arrays[name].shape, end).check(name, arrays[name])

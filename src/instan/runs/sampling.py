"""`sample` and `extend`: from a user's options to chains, and on to as many draws as are wanted."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from instan import inference
from instan.compiler.backend.cancelling import NEVER, Deadline
from instan.errors import SamplingError, keeping, warn
from instan.files.files import PathLike
from instan.results import memory
from instan.results.counts import count_of, whole
from instan.results.draws import Draws
from instan.results.problem import D, Problem
from instan.runs import no_start, slices
from instan.runs.chains import Chains, least_ess, make_settings, method_for
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    from instan.runs.storage.checkpoints import Checkpoint

GROWTH_CAP = 50  # `min_ess` lets a run grow to this many times `iter_sampling`
_SMALLER = 'Run fewer chains, or pass metric="unit_e", which fits nothing.'


def run_seed(seed: int | None, output: PathLike | None) -> int:
    """The user's seed, that of the unfinished run that `output` awaits, or a fresh one."""
    if seed is None and output is not None:
        from instan.runs.storage.checkpoints import seed_of

        seed = seed_of(output)
    return choose_seed(seed)


def sample(
    posterior: Problem[D],
    *,
    chains: int = 4,
    parallel_chains: int | None = None,
    threads_per_chain: int | None = None,
    seed: int | None = None,
    inits: Any = None,
    iter_warmup: int | None = None,
    iter_sampling: int = 1000,
    min_ess: float | None = None,
    thin: int = 1,
    save_warmup: bool = False,
    adapt_delta: float | None = None,
    max_treedepth: int = 10,
    metric: Any = None,
    step_size: float | None = None,
    adapt_engaged: bool = True,
    reparameterize: bool = True,
    fixed_param: bool = False,
    show_progress: bool | None = None,
    algorithm: str = "nuts",
    leapfrog_steps: int | None = None,
    store: Iterable[str] | None = None,
    output: PathLike | None = None,
    timeout: float | None = None,
) -> D:
    """Draw from the posterior with NUTS. `None` leaves a choice to the sampler.

    `inits` is a mapping or JSON file of some parameters' values, a list with one for each
    chain, or the radius of the random unconstrained starts. `metric` is "diag_e", "low_rank",
    "dense_e", "unit_e" or an inverse metric. Warm-up starts from that and from `step_size`,
    or keeps both if `adapt_engaged` is false. With `min_ess`, chains run on until every
    parameter has that bulk and tail ESS, but to no more than 50 times `iter_sampling`.

    `algorithm` may instead be "metropolis", "gibbs" or "hmc", with its `leapfrog_steps`.

    `store` names the derived variables to keep in memory; others are computed on demand.
    `output` is a file to save the fit in. Until then a checkpoint lies beside it, from which
    the same call resumes. Ctrl-C after warm-up returns the draws made so far, and so does a
    `timeout`, in seconds from the start of warm-up.
    """
    if fixed_param and posterior.dimension:
        raise SamplingError(
            "fixed_param=True is for programs without parameters. To simulate from given"
            " values, pass them to generate_quantities."
        )
    for name, value in (("min_ess", min_ess), ("timeout", timeout)):
        if value is not None and (
            value is True or not (isinstance(value, numbers.Real) and value > 0)
        ):
            raise SamplingError(f"{name} must be a positive number, not {value!r}.")
    if not adapt_engaged:
        step_size = 1.0 if step_size is None else step_size
        metric = "unit_e" if metric is None or isinstance(metric, str) else metric
    settings = make_settings(
        algorithm,
        leapfrog_steps,
        chains=chains,
        parallel_chains=parallel_chains,
        threads_per_chain=threads_per_chain,
        seed=run_seed(seed, output),
        iter_warmup=whole(iter_warmup),
        iter_sampling=whole(iter_sampling),
        thin=thin,
        save_warmup=save_warmup,
        adapt_delta=adapt_delta,
        max_treedepth=max_treedepth,
        metric="auto" if metric is None else metric,
        step_size=step_size,
        adapt_engaged=bool(adapt_engaged),
        reparameterize=reparameterize,
        **posterior.read_inits(inits),
    )
    task = f"Warm-up of {posterior.dimension:,} parameters with chains={settings.chains}"
    memory.require(inference.working_bytes(settings, posterior.dimension), task, _SMALLER)
    if save_warmup:
        memory.require_run(int(chains) * (iter_warmup or 0) // int(thin), posterior.dimension, [])
    posterior = posterior.for_draws(int(chains) * -(-int(iter_sampling) // int(thin)), store)
    checkpoint = None
    if output is not None:
        from instan.runs.storage.checkpoints import Checkpoint

        checkpoint = Checkpoint(output, posterior, settings)
    try:
        return _run(posterior, settings, min_ess, checkpoint, show_progress, Deadline(timeout))
    except inference.InitializationError as error:
        raise no_start.explain(posterior, error) from None
    except MemoryError as error:
        raise memory.TooLarge(f"The run has used up the memory. {_SMALLER}") from error


def _run(
    posterior: Problem[D],
    settings: inference.Settings,
    min_ess: float | None,
    checkpoint: Checkpoint | None,
    show_progress: bool | None,
    deadline: Deadline,
) -> D:
    """A whole run: resumed if it can be, drawn on to `min_ess`, and saved by its checkpoint."""
    kind = method_for(posterior, settings)
    run, count = checkpoint.resume() if checkpoint else (None, settings.iter_sampling)
    run, lacking = slices.draw(
        kind.sampler, posterior.bound, settings, run, count, show_progress, checkpoint, deadline
    )
    chains, is_cut = kind(posterior, settings, run), lacking > 0
    is_late = deadline.is_set()
    draws = posterior.draws_by(chains)
    if min_ess is not None and not is_cut:
        cap = GROWTH_CAP * settings.iter_sampling // settings.thin
        try:
            extend_until(draws, min_ess, cap, show_progress, checkpoint, deadline)
        except KeyboardInterrupt:
            is_cut, is_late = True, deadline.is_set()
        except memory.TooLarge as error:
            warn(f"Stopped short of min_ess. {error}")
    if is_cut:
        chains.interrupted, chains.timed_out = not is_late, is_late
        cause = f"Timed out after {deadline.seconds:g} s" if is_late else "Interrupted"
        resume = " The same call goes on from its checkpoint." if checkpoint else ""
        count = draws.num_draws_sampling
        warn(f"{cause}. The fit holds the {count:,} draws of each chain.{resume}")
    elif checkpoint:
        with keeping(draws):
            checkpoint.finish(draws)
    return draws


def extend(
    draws: Draws,
    iterations: int,
    show_progress: bool | None,
    checkpoint: Checkpoint | None = None,
    deadline: Deadline = NEVER,
) -> None:
    """Run each chain further, in place.

    Ctrl-C keeps the draws made so far and is then raised. A deadline is taken for a Ctrl-C.
    """
    iterations = count_of("The number of further iterations", iterations, 0)
    chains = _chains_of(draws)
    if chains.state_version is not None:
        raise SamplingError(slices.UNFIT.format("another version of the sampler made it"))
    posterior, settings = chains.posterior, chains.settings
    with draws.lock:
        done = draws.num_draws_sampling
        count = draws.chains * (done + iterations // settings.thin)
        memory.require_run(count, posterior.dimension, draws.layout.variables)
        run, lacking = slices.draw(
            chains.sampler,
            posterior.bound,
            settings,
            chains.run,
            iterations,
            show_progress,
            checkpoint,
            deadline,
        )
        draws.append(*posterior.outputs(run.draws[:, done:], settings.seed, done))
        chains.run = run
    if lacking:
        raise KeyboardInterrupt


def extend_until(
    draws: Draws,
    min_ess: float,
    cap: int,
    show_progress: bool | None,
    checkpoint: Checkpoint | None = None,
    deadline: Deadline = NEVER,
) -> None:
    """Extend until every parameter has this bulk and tail ESS, or a chain has `cap` draws."""
    chains = _chains_of(draws)
    chains.min_ess = min_ess
    draws.forget()
    while (done := draws.num_draws_sampling) < cap and (ess := least_ess(draws)) < min_ess:
        # An ESS from few draws is rough, so aim a little high and look again before long.
        growth = min(1.1 * min_ess / max(ess, 1), 4)
        more = min(math.ceil(max(done, 10) * growth), cap) - done
        extend(draws, more * chains.settings.thin, show_progress, checkpoint, deadline)


def _chains_of(draws: Draws) -> Chains:
    if not isinstance(draws.method, Chains):
        raise SamplingError("Only a fit that sample or ulam made can be extended.")
    return draws.method

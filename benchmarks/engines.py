"""instan and its peers behind one interface, for compare.py.

Making an engine compiles the case. `sample` then binds the data and runs chains of 1,000 draws
on one thread, and returns a function that reads the draws, which is not timed.
"""

import ctypes
import inspect
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from instan.compiler.backend import Workspace, native
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, external, routine


def gradient_seconds(loop, model, dimension):
    """The least CPU time of a gradient, called from a native loop so that Python adds nothing."""
    q = np.random.default_rng(0).uniform(-0.5, 0.5, dimension + 1)[:dimension]
    code, arguments = native(loop), (Workspace(), model, q, np.empty(dimension))

    def seconds(count):
        lp, start = np.full(1, np.nan), time.process_time()
        code(*arguments, lp, count)
        if not np.isfinite(lp[0]):
            raise ValueError("the model rejects the point at which gradients are timed")
        return time.process_time() - start

    count = 1
    while seconds(count) < 0.01:
        count *= 2
    return min(seconds(count) for _ in range(5)) / count


def side_by_side(variables):
    """Arrays of shape (chains, draws, ...) as one of shape (chains, draws, columns)."""
    return np.dstack([np.reshape(each, (*each.shape[:2], -1)) for each in variables])


class Gradient(Record):
    code: Callable[[int, Floats, Floats], float]
    env: int


def _in_stanli(name):
    import stanli

    return ctypes.cast(getattr(stanli._lib, name), ctypes.c_void_p).value


@external(lambda: _in_stanli("stanli_grad"), writes=("lp", "gradient"))
def stanli_gradient(model: int, q: Floats, lp: Floats, gradient: Floats) -> None: ...


@external(lambda: _in_stanli("bs_log_density_gradient"), writes=("lp", "gradient"))
def bridge_gradient(
    model: int, propto: int, jacobian: int, q: Floats, lp: Floats, gradient: Floats, error: int
) -> None: ...


@routine("gradient", "lp")
def instan_loop(entry: Gradient, q: Floats, gradient: Floats, lp: Floats, count: int) -> None:
    for _ in range(count):
        lp[0] = entry.code(entry.env, q, gradient)


@routine("gradient", "lp")
def stanli_loop(model: int, q: Floats, gradient: Floats, lp: Floats, count: int) -> None:
    for _ in range(count):
        stanli_gradient(model, q, lp, gradient)


@routine("gradient", "lp")
def bridge_loop(model: int, q: Floats, gradient: Floats, lp: Floats, count: int) -> None:
    for _ in range(count):
        bridge_gradient(model, 1, 1, q, lp, gradient, 0)


class Instan:
    def __init__(self, case: Path):
        import instan

        self.model, self.data = instan.Model(case / "model.stan"), case / "data.json"

    def warm(self, seed):
        self.model.sample(self.data, seed=seed, iter_sampling=10, parallel_chains=1)

    def sample(self, seed, chains):
        start = time.process_time()
        posterior = self.model.bind(self.data, seed=seed)
        binding = time.process_time() - start
        fit = posterior.sample(seed=seed, chains=chains, parallel_chains=1, show_progress=False)
        return lambda: {
            "draws": fit.values[:, :, : fit.layout.parameter_width],
            "divergent": int(fit.divergences.sum()),
            "flagged": not fit.verdict.trusted,
            "binding_seconds": binding,
            "warmup_gradients": fit.run.warmup_gradients,
            "sampling_gradients": fit.run.sampling_gradients,
            "adaptation": str(fit.adaptation),
        }

    def gradient_seconds(self):
        bound = self.model.bind(self.data).bound
        entry = Gradient(code=bound.gradient.code, env=bound.gradient.env)
        return gradient_seconds(instan_loop, entry, bound.dimension)

    @staticmethod
    def script(model, data):
        return f"import instan; print(instan.Model({model!r}).sample({data!r}, seed=1))"


class Peer:
    def __init__(self, case: Path, setting):
        import stanli

        self.code, self.data = (case / "model.stan").read_text(), case / "data.json"
        self.setting = setting
        self.bridge = stanli.bridgestan_model(stan_code=self.code, data=self.data)
        self.parameters = dict.fromkeys(name.split(".")[0] for name in self.bridge.param_names())


class Stanli(Peer):
    def __init__(self, case, setting):
        import stanli

        super().__init__(case, setting)
        self.mir = stanli.stan_to_mir(self.code, fast_math=True)

    def warm(self, seed):
        self.sample(seed, chains=1, warmup=5, samples=5, max_depth=3)

    def sample(self, seed, chains, **options):
        import stanli

        model = stanli.Model(mir=self.mir, data=self.data, seed=seed, fast_math=True)
        options |= {"metric": self.setting, "parallel_chains": 1, "refresh": 0}
        fit = model.sample(seed=seed, chains=chains, **options)
        return lambda: {
            "draws": side_by_side(fit.draws(name) for name in self.parameters),
            "divergent": int(fit.divergences.sum()),
            "sampling_gradients": int(fit["n_leapfrog__"].sum()),
        }

    def gradient_seconds(self):
        import stanli

        model = stanli.Model(mir=self.mir, data=self.data, fast_math=True)
        return gradient_seconds(stanli_loop, model._m, model.n_unconstrained)

    @staticmethod
    def script(model, data):
        return (
            f"import stanli; model = stanli.Model({model!r}, {data!r})\n"
            "print(model.sample(seed=1).summary())"
        )


def nutpie_model(bridge):
    from nutpie import _lib
    from nutpie.compile_stan import CompiledStanModel

    library = _lib.StanLibrary(bridge.lib_path)
    model = _lib.StanModel(library, {}, {}, {}, 1, bridge.data, None)
    return CompiledStanModel(dims={}, _coords={}, code="", data=None, library=library, model=model)


class Nutpie(Peer):
    """nutpie on stanli's BridgeStan library, which needs no C++ compiler."""

    def warm(self, seed):
        self.sample(seed, chains=1, tune=5, draws=5, maxdepth=3)

    def sample(self, seed, chains, **options):
        import nutpie

        options |= {"adaptation": self.setting, "progress_bar": False, "blocking": False}
        running = nutpie.sample(
            nutpie_model(self.bridge), chains=chains, cores=1, seed=seed, **options
        )
        # The public `wait` also builds xarray objects, which are not the sampler's work.
        running._sampler.wait(None)

        def read():
            trace = running._extract(running._sampler.take_results())
            return {
                "draws": side_by_side(trace.posterior[name].values for name in self.parameters),
                "divergent": int(trace.sample_stats["diverging"].sum()),
                "sampling_gradients": int(trace.sample_stats["n_steps"].sum()),
            }

        return read

    def gradient_seconds(self):
        return gradient_seconds(bridge_loop, self.bridge.model, self.bridge.param_unc_num())

    @staticmethod
    def script(model, data):
        return (
            "import arviz, nutpie, stanli\n"
            f"{inspect.getsource(nutpie_model)}\n"
            f"model = nutpie_model(stanli.bridgestan_model({model!r}, data={data!r}))\n"
            "print(arviz.summary(nutpie.sample(model, chains=4, seed=1, progress_bar=False)))"
        )


# The settings of one package share a gradient and a cold start, which the first stands for.
ENGINES = {
    "instan": (Instan,),
    "stanli": (Stanli, "diag_e"),
    "stanli-dense": (Stanli, "dense_e"),
    "nutpie": (Nutpie, "diag"),
    "nutpie-low-rank": (Nutpie, "low_rank"),
}

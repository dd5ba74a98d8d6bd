"""instan and its peers behind one interface, for compare.py.

Making an engine compiles the case. `sample` then binds the data and runs 4 chains of 1,000 draws
on one thread, and returns a function that reads the draws, which is not timed.
"""

import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from instan.ir.records import Record
from instan.ir.subset import Floats, routine

# A program whose gradient costs nothing, to time a call from Python and take that off.
TRIVIAL = "parameters { real x; } model { target += x; }"


def seconds_per_call(call):
    """The least CPU time of a call, over batches of at least 20 ms."""
    timer, count = timeit.Timer(call, timer=time.process_time), 1
    while timer.timeit(count) < 0.02:
        count *= 2
    return min(timer.repeat(5, count)) / count


def point(dimension):
    return np.random.default_rng(0).uniform(-0.5, 0.5, dimension + 1)[:dimension]


def side_by_side(variables):
    """Arrays of shape (chains, draws, ...) as one of shape (chains, draws, columns)."""
    return np.dstack([np.reshape(each, (*each.shape[:2], -1)) for each in variables])


class Gradient(Record):
    code: Callable[[int, Floats, Floats], float]
    env: int


@routine("gradient")
def repeat(entry: Gradient, q: Floats, gradient: Floats, count: int) -> float:
    lp = 0.0
    for _ in range(count):
        lp += entry.code(entry.env, q, gradient)
    return lp


class Instan:
    def __init__(self, case: Path):
        import instan

        self.model, self.data = instan.Model(case / "model.stan"), case / "data.json"

    def warm(self, seed):
        self.model.sample(self.data, seed=seed, iter_sampling=10, parallel_chains=1)

    def sample(self, seed):
        start = time.process_time()
        posterior = self.model.bind(self.data, seed=seed)
        binding = time.process_time() - start
        fit = posterior.sample(seed=seed, parallel_chains=1, show_progress=False)
        return lambda: {
            "draws": fit.values[:, :, : fit.layout.parameter_width],
            "divergent": int(fit.divergences.sum()),
            "binding_seconds": binding,
            "warmup_gradients": fit.run.warmup_gradients,
            "sampling_gradients": fit.run.sampling_gradients,
            "adaptation": str(fit.adaptation),
        }

    def gradient_seconds(self):
        from instan.backend import Workspace, native

        posterior = self.model.bind(self.data)
        q, entry = point(posterior.dimension), posterior.bound.gradient
        if not np.isfinite(posterior.log_density_gradient(q)[0]):
            raise ValueError("the model rejects the point at which gradients are timed")
        arguments = (Workspace(), Gradient(code=entry.code, env=entry.env), q, np.empty(len(q)))
        loop = native(repeat)
        once = seconds_per_call(lambda: loop(*arguments, 1))
        count = max(2, int(2e-3 / once))
        return (seconds_per_call(lambda: loop(*arguments, count)) - once) / (count - 1)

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

    def gradient_seconds(self):
        def seconds(code, data):
            call, dimension = self.gradient_function(code, data)
            q = point(dimension)
            return seconds_per_call(lambda: call(q))

        return seconds(self.code, self.data) - seconds(TRIVIAL, None)


class Stanli(Peer):
    def __init__(self, case, setting):
        import stanli

        super().__init__(case, setting)
        self.mir = stanli.stan_to_mir(self.code, fast_math=True)

    def warm(self, seed):
        self.sample(seed, chains=1, warmup=5, samples=5, max_depth=3)

    def sample(self, seed, **options):
        import stanli

        model = stanli.Model(mir=self.mir, data=self.data, seed=seed, fast_math=True)
        fit = model.sample(seed=seed, metric=self.setting, parallel_chains=1, refresh=0, **options)
        return lambda: {
            "draws": side_by_side(fit.draws(name) for name in self.parameters),
            "divergent": int(fit.divergences.sum()),
            "sampling_gradients": int(fit["n_leapfrog__"].sum()),
        }

    @staticmethod
    def gradient_function(code, data):
        import stanli

        model = stanli.Model(stan_code=code, data=data, fast_math=True)
        return model.log_prob_grad, model.n_unconstrained

    @staticmethod
    def script(model, data):
        return (
            f"import stanli; model = stanli.Model({model!r}, {data!r})\n"
            "print(model.sample(seed=1).summary())"
        )


class Nutpie(Peer):
    """nutpie on stanli's BridgeStan library, which needs no C++ compiler."""

    def warm(self, seed):
        self.sample(seed, chains=1, tune=5, draws=5, maxdepth=3)

    def sample(self, seed, chains=4, **options):
        import nutpie

        options |= {"adaptation": self.setting, "progress_bar": False, "blocking": False}
        running = nutpie.sample(
            self.model(self.bridge), chains=chains, cores=1, seed=seed, **options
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

    @staticmethod
    def gradient_function(code, data):
        import stanli

        bridge = stanli.bridgestan_model(stan_code=code, data=data)
        return bridge.log_density_gradient, bridge.param_unc_num()

    @staticmethod
    def model(bridge):
        from nutpie import _lib
        from nutpie.compile_stan import CompiledStanModel

        library = _lib.StanLibrary(bridge.lib_path)
        model = _lib.StanModel(library, {}, {}, {}, 1, bridge.data, None)
        return CompiledStanModel(
            dims={}, _coords={}, code="", data=None, library=library, model=model
        )

    @staticmethod
    def script(model, data):
        return (
            f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
            "import arviz, engines, nutpie, stanli\n"
            f"model = engines.Nutpie.model(stanli.bridgestan_model({model!r}, data={data!r}))\n"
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

"""How the files in tests/workflow/version-1 were made: `cd tests && python -m support.version_1`.

They stand for users' files. Once instan is released, they must never be written again.
"""

import json
from pathlib import Path

import instan

FOLDER = Path(__file__).parents[1] / "workflow" / "version-1"

CODE = """
data { int J; vector[J] y; tuple(real, int) prior; }
transformed data { real shift = normal_rng(0, 1); }
parameters { real mu; real<lower=0> tau; vector[J] theta; simplex[3] w; }
model {
  mu ~ normal(0, prior.1);
  tau ~ exponential(prior.2);
  theta ~ normal(mu, tau);
  y ~ normal(theta, 2);
  w ~ dirichlet([2, 3, 5]');
}
generated quantities {
  matrix[2, 3] M = [mu, shift]' * w';
  tuple(int, real) t = (poisson_rng(3), normal_rng(mu, tau));
  if (t.1 == 0) reject("none");
}
"""
DATA = {"y": [1.2, -0.7, 2.9, 0.4, 1.8], "prior": (3, 1)}
FORMULA = "y ~ dnorm(mu, sigma), mu <- a[sex] + b * x, a[sex] ~ dnorm(0, 5), c(b, sigma) ~ dexp(1)"
TABLE = {"y": [1, 2.5, 6, 7.5, 8], "x": [0, 1, 0, 1, 2], "sex": list("mmfff")}
OPTIONS = {"seed": 1, "chains": 2, "iter_sampling": 20}


def write():
    fits = {
        "stan": instan.Model(code=CODE).sample(DATA, **OPTIONS),
        "hmc": instan.Model(code=CODE).sample(
            DATA, algorithm="hmc", iter_warmup=20, save_warmup=True, thin=4, store=["t"], **OPTIONS
        ),
        "formula": instan.ulam(FORMULA, TABLE, **OPTIONS),
    }
    for name, fit in fits.items():
        fit.save(FOLDER / f"{name}.instan")
    last = {
        name: dict(zip(fit.column_names, fit.draws()[-1, -1].tolist(), strict=True))
        for name, fit in fits.items()
    }
    (FOLDER / "last-draws.json").write_text(json.dumps(last, indent=1) + "\n")


if __name__ == "__main__":
    write()

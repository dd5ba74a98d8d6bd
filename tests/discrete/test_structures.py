"""Which programs are summed cell by cell, and what is said of those that cannot be."""

import numpy as np
import pytest
from scipy import special, stats

import instan
from instan.compiler import stan
from instan.compiler.stan import tree

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

FRAME = """functions {{ {functions} }}
data {{ int N; vector[N] y; array[N] int g; }}
parameters {{ vector[2] a; {ints} }}
transformed parameters {{ {derived} }}
model {{
  {model}
}}"""
Z, W = (f"array[N] int<lower=1, upper=2> {name};" for name in "zw")
TAU = "int<lower=1, upper=N> tau;"
EACH = "for (n in 1:N)"


def program(model, ints=Z, functions="", derived=""):
    return FRAME.format(model=model, ints=ints, functions=functions, derived=derived)


def data(count):
    rng = np.random.default_rng(1)
    return {"y": rng.normal(size=count), "g": rng.permutation(count) + 1}


WHOLE = """real mix_lpdf(vector y, vector a, array[] int z) {
  real lp = 0;
  for (n in 1:size(z)) lp += normal_lpdf(y[n] | a[z[n]], 1);
  return lp;
}
vector means(vector a, array[] int z) { return a[z]; }
void mix_lp(vector y, vector a, array[] int z) { y ~ normal(a[z], 1); }"""
MIXTURES = [
    program("y ~ normal(a[z], 1);"),
    program("y[g] ~ normal(a[z[g]], 1);"),
    program("y - a[z] ~ std_normal();"),
    program("y ~ normal(a[1] + (a[2] - a[1]) * (to_vector(z) - 1), 1);"),
    program("for (n in g) y[n] ~ normal(a[z[n]], 1);"),
    program(f"real m; {EACH} {{ m = a[z[n]]; y[n] ~ normal(m, 1); }}"),
    program(f"vector[N] m = y - y; {EACH} {{ m[n] += a[z[n]]; y[n] ~ normal(m[n], 1); }}"),
    program("y ~ normal(m, 1);", derived=f"vector[N] m; {EACH} m[n] = a[z[n]];"),
    program("y ~ mix(a, z);", functions=WHOLE),
    program("y ~ normal(means(a, z), 1);", functions=WHOLE),
    program("mix_lp(y, a, z);", functions=WHOLE),
]


@pytest.mark.parametrize("code", MIXTURES, ids=range(len(MIXTURES)))
def test_every_spelling_of_a_mixture_is_summed_row_by_row(code):
    given, a = data(200), np.array([-0.3, 0.8])
    lp, _ = instan.Model(code=code).bind(given).log_density_gradient(a)
    exact = special.logsumexp(stats.norm.logpdf(given["y"][:, None], a), axis=1, b=0.5).sum()
    assert lp == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "ints"),
    [
        (f"{EACH} y[n] ~ normal(a[z[n]] + a[w[g[n]]], 1);", Z + W),
        (f"{EACH} y[n] ~ normal(a[z[n]] + (n > 1 ? a[z[n - 1]] : 0), 1);", Z),
        ("for (n in 3:N) y[n] ~ normal(a[z[n]] + a[z[n - 2]], 1);", Z),
        ("z[2:N] ~ poisson(exp(a[z[1:N - 1]]));", Z),
        ("for (n in 2:N) y[n] ~ normal(z[n] * w[n - 1] + w[n] * z[n - 1], 1);", Z + W),
        ("for (n in 2:N) y[n] ~ normal(z[n] * w[n] + z[n - 1] + (n < tau), 1);", Z + W + TAU),
        (f"{EACH} y[n] ~ normal(g[n] > 1 ? a[z[g[n] - 1]] : 0, 1);", Z),
    ],
)
def test_chains_and_nestings_are_not_summed_whole(model, ints):
    summation = stan.summation(stan.check(program(model, ints)))
    assert not any(unknown.tangle for unknown in summation.unknowns.values())


@pytest.mark.parametrize(
    "model",
    [
        f"{EACH} y[n] ~ normal(n <= tau ? a[1] : a[2], 1);",
        f"{EACH} y[n] ~ normal(a[1 + (tau < n)], 1);",
        f"{EACH} y[n] ~ normal(a[2] + (a[1] - a[2]) * step(tau - n), 1);",
        f"vector[N] m; {EACH} if (n > tau) m[n] = a[2]; else m[n] = a[1]; y ~ normal(m, 1);",
        "for (n in 1:tau) y[n] ~ normal(a[1], 1); for (n in tau + 1:N) y[n] ~ normal(a[2], 1);",
        "y[:tau] ~ normal(a[1], 1); tail(y, N - tau) ~ normal(a[2], 1);",
    ],
)
def test_a_change_point_takes_one_pass_for_each_side(model):
    given, a = data(300), np.array([-0.3, 0.4])
    model = instan.Model(code=program(model, TAU))
    loops = [x for x in tree.walk(*model.program.tree.blocks["model"]) if isinstance(x, tree.For)]
    assert not any(isinstance(x, tree.For) for loop in loops for x in tree.walk(loop.body))
    early, late = stats.norm.logpdf(given["y"], a[:, None]).cumsum(axis=1)
    lp, _ = model.bind(given).log_density_gradient(a)
    assert lp == pytest.approx(special.logsumexp(early + late[-1] - late), abs=1e-9)


@pytest.mark.parametrize(
    ("model", "derived", "weights"),
    [
        ('if (k == 2) reject("no");', "", [1, 0, 1]),
        ("", "real<upper=2.5> m = k;", [1, 1, 0]),
        ("2 ~ binomial_logit(k, 0);", "", [0, 1 / 4, 3 / 8]),
        ("0 ~ normal(0, k - 1);", "", [0, *stats.norm.pdf(0, 0, [1, 2])]),
        ("k ~ poisson(2) T[2, ];", "", [0, *stats.poisson.pmf([2, 3], 2) / stats.poisson.sf(1, 2)]),
        ("target += half(k);", "", np.exp([0.5, 1, 1.5])),
    ],
)
def test_an_impossible_value_has_no_weight_and_leaves_the_others_theirs(model, derived, weights):
    code = program(
        model, "int<lower=1, upper=3> k;", "real half(real x) { return x / 2; }", derived
    )
    lp, _ = instan.Model(code=code).bind(data(2)).log_density_gradient([0, 0])
    assert lp == pytest.approx(np.log(sum(weights)), abs=1e-12)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("sum(z) ~ poisson(exp(a[1]));", "`z` is read as a whole"),
        (
            f"{EACH} y[n] ~ normal(z[n] == z[g[n]], 1);",
            r"`z\[g\[n\]\]` shares a term with `z\[n\]`",
        ),
        (f"real m = 0; {EACH} {{ m += z[n]; y[n] ~ normal(m, 1); }}", r"`z\[n\]` .* carries"),
        (f"{EACH} y[n] ~ normal(z[z[n]], 1);", "the data alone do not pick"),
    ],
)
def test_a_sum_that_is_too_large_is_refused_with_its_line_and_size(model, words):
    with pytest.raises(
        instan.DataError, match=rf"Line 6: summing out z would take 2\^40 .*{words}"
    ):
        instan.Model(code=program(model)).sample(data(40))


def test_a_cell_out_of_range_is_a_fault_and_not_a_term_that_is_lost():
    model = instan.Model(code=program(f"{EACH} y[n] ~ normal(a[z[n + 1]], 1);"))
    with pytest.raises(instan.DataError, match=r"Line 6: z\[6\] is out of range"):
        model.bind(data(5))


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        (program("k ~ poisson(3);", "int<lower=0> k;"), 3, "`k` has no upper bound"),
        (program("", f"{TAU} real<upper=tau> b;"), 3, "truncate its prior"),
        (program("print(z);"), 6, "generated quantities"),
        (program("target += target();"), 6, "no one value"),
        (program("", derived="jacobian += z[1] * a[1];"), 4, "Jacobian"),
        (program("", derived="simplex[2] s = softmax(a * z[1]);"), 4, "only bounds"),
        (
            program(
                "target += f(z[1]);",
                functions='real f(int k) { if (k > 1) reject("no"); return 0; }',
            ),
            1,
            "negative_infinity",
        ),
    ],
    ids=range(7),
)
def test_what_cannot_be_summed_is_refused_with_a_fix(code, line, words):
    [fault] = [x for x in instan.check(code) if x.severity == "error"]
    assert fault.line == line and words in f"{fault.message} {fault.fix}"
    with pytest.raises(instan.ProgramError, match=words):
        instan.Model(code=code)

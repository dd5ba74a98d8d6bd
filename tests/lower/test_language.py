"""What Stan's statements and expressions mean, where that is easy to get wrong."""

import math
import signal
import threading

import numpy as np
import pytest
import stanli
from scipy import stats

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")


def generated(code, data=None):
    posterior = instan.Model(code=code).bind(data or {})
    values, failures = posterior.bound.outputs(np.zeros((1, posterior.dimension)), 1, 0)
    assert not failures
    return {
        x.name: values[0, x.offset : x.offset + x.size].reshape(x.shape).tolist()
        for x in posterior.bound.variables
    }


def density(code, q, data=None):
    return instan.Model(code=code).bind(data or {}).log_density_gradient(q)


def test_assignment_and_indexing():
    got = generated("""generated quantities {
      vector[6] x = [1, 2, 3, 4, 5, 6]';
      x[2:6] = x[1:5];
      array[3] int order = {2, 3, 1};
      order = order[order];
      vector[6] scaled = [2, 4, 6, 8, 10, 12]';
      scaled = scaled / scaled[1];
      vector[2] last = [0, 0]';
      last[{1, 1, 2}] = [7, 8, 9]';
      matrix[2, 3] m = [[1, 2, 3], [4, 5, 6]];
      matrix[2, 2] outer = m[{2, 1}, {3, 1}];
      real nested = m[{2, 1}][1][2];
      int empty = size(x[3:2]);
      real a = 1; real b = 2;
      (a, b) = (b, a);
      array[3] int division = {-7 / 2, -7 % 2, 7 %/% -2};
      real by_columns = 0;
      for (value in m) by_columns = 10 * by_columns + value;
      int passes = 0; int bound = 10;
      for (i in 1:bound) { passes += 1; bound -= 1; }
    }""")
    assert got["x"] == [1, 1, 2, 3, 4, 5]
    assert got["order"] == [3, 1, 2]
    assert got["scaled"] == [1, 2, 3, 4, 5, 6]
    assert got["last"] == [8, 9]
    assert (got["outer"], got["nested"], got["empty"]) == ([[6, 4], [3, 1]], 5, 0)
    assert (got["a"], got["b"], got["division"]) == (2, 1, [-3, -1, -3])
    assert (got["by_columns"], got["passes"]) == (142536, 5)


def test_variables_start_afresh_on_each_pass():
    got = generated("""generated quantities {
      int unset = 0; int least;
      for (i in 1:9) { vector[7] v; unset += is_nan(v[3]); v[3] = i; }
    }""")
    assert got == {"unset": 9, "least": -(2**31)}


def test_a_loop_over_a_slice_sees_it_as_it_was_and_one_over_a_variable_as_it_is():
    got = generated("""generated quantities {
      real sliced = 0; real whole = 0;
      { vector[3] v = [1, 2, 3]'; for (x in v[2:3]) { v[3] = 10; sliced += x; } }
      { vector[3] v = [1, 2, 3]'; for (x in v) { v[3] = 10; whole += x; } }
    }""")
    assert got == {"sliced": 5, "whole": 13}


def test_tuples_in_data_and_outputs():
    code = """data { array[2] tuple(real, array[2] int) t; }
    generated quantities {
      array[2] tuple(real, array[2] int) u = t;
      u[1].2[2] = 9;
      u[2] = (0.5, t[1].2);
    }"""
    got = generated(code, {"t": [{"1": 1.5, "2": [1, 2]}, {"1": 2.5, "2": [3, 4]}]})
    assert got == {"u.1": [1.5, 0.5], "u.2": [[1, 9], [1, 2]]}


def test_free_values_go_item_by_item_and_matrices_by_columns():
    posterior = instan.Model(
        code="parameters { array[2] tuple(real, matrix[2, 2]) t; array[2, 2] real a; }"
    ).bind({})
    q = np.arange(14.0)
    values = posterior.bound.outputs(q[None], 1, 0)[0][0]
    assert values.tolist() == [0, 5, 1, 3, 2, 4, 6, 8, 7, 9, 10, 11, 12, 13]
    assert posterior.bound.owners.tolist() == [0, 1, 1, 1, 1, 0, 1, 1, 1, 1, 2, 2, 2, 2]


RECURSIVE = """functions {
  int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
  vector prefixes(vector x) {
    int n = size(x);
    if (n == 1) return x;
    vector[n - 1] head = prefixes(x[1:(n - 1)]);
    return append_row(head, head[n - 1] * x[n]);
  }
  void penalise_lp(real x, int n) {
    if (n == 0) return;
    target += -x ^ 2;
    penalise_lp(2 * x, n - 1);
  }
  real forever(real x) { return 1 + forever(x); }
}"""


def test_recursion():
    assert generated(RECURSIVE + "generated quantities { int f = fibonacci(20); }") == {"f": 6765}
    model = "parameters { vector[3] x; } model { target += prefixes(x); penalise_lp(x[1], 2); }"
    lp, gradient = density(RECURSIVE + model, [2.0, 3.0, 5.0])
    assert (lp, gradient.tolist()) == (2 + 6 + 30 - 20, [1 + 3 + 15 - 20, 2 + 10, 6])
    with pytest.raises(instan.SamplingError, match="recursion of forever goes too deep"):
        density(RECURSIVE + "parameters { real x; } model { target += forever(x); }", [0.0])


@pytest.mark.parametrize(
    "model",
    [
        "y ~ normal(a, s) T[-3, 4];",
        "y ~ normal(a + y / 3, s) T[a - 9, ];",
        "y[1] ~ cauchy(a, s) T[, 5]; a ~ normal(0, 2) T[-5, 5];",
        "3 ~ poisson(s) T[2, 6]; 4 ~ poisson(s) T[1, ];",
        "y ~ wrapped(a, s); target += wrapped_lpdf(y | a, 2) + wrapped_lupdf(y | 1, s);",
        "a ~ normal(0, s); target += -0.1 * square(target()); s ~ exponential(1);",
        "real scale = a > 0 ? 1 : 2; y ~ normal(0, scale); y ~ normal(1, 3);",
    ],
)
def test_terms_of_the_target_match_stanli(model):
    code = f"""
    functions {{ real wrapped_lpdf(vector y, real m, real s) {{ return normal_lupdf(y | m, s); }} }}
    data {{ vector[6] y; }} parameters {{ real a; real<lower=0> s; }} model {{ {model} }}"""
    data = {"y": [0.3, -1.2, 2.2, 0.9, 1.1, -0.4]}
    ours, theirs = instan.Model(code=code).bind(data), stanli.Model(stan_code=code, data=data)
    for q in ([0.4, -0.3], [-0.7, 0.6]):
        (lp, gradient), expected = ours.log_density_gradient(q), theirs.log_prob_grad(q)
        assert lp == pytest.approx(expected[0], rel=1e-9)
        assert gradient == pytest.approx(expected[1], rel=1e-5)


def test_a_value_outside_its_truncation_is_impossible():
    code = "parameters { real x; } model { x ~ normal(0, 1) T[1, 2]; }"
    mass = stats.norm.cdf(2) - stats.norm.cdf(1)
    assert density(code, [1.5])[0] == pytest.approx(-1.125 - math.log(mass))
    assert density(code, [2.5])[0] == -math.inf


def test_a_branch_that_is_not_taken_adds_no_nan():
    code = """data { int n; } parameters { real x; } model {
      target += x > 0 ? sqrt(x) : x;
      if (n < 0) target += sum(log(x + linspaced_vector(n, 1, 2)));
      for (i in 1:(n - 9)) target += log(x + 1);
    }"""
    lp, gradient = density(code, [-1.0], {"n": 9})
    assert (lp, gradient[0]) == (-1, 1)


def test_print_and_reject(capsys):
    code = """transformed data {
      print("{x} ", 1.5, " ", 2);
      print([[1, 2], [3, 4]], (1, {2.5}));
      reject("no: ", [0.25, 8]);
    }"""
    with pytest.raises(instan.DataError, match=r"Line 4: no: \[0.25,8\]"):
        instan.Model(code=code).bind({})
    assert capsys.readouterr().out == "{x} 1.5 2\n[[1,2],[3,4]](1,[2.5])\n"


@pytest.mark.parametrize(
    ("declared", "model", "data", "message"),
    [
        ("array[3] int g;", "a[g] ~ std_normal();", {"g": [1, 0, 2]}, r"g\[2\] is 0.*from 1"),
        (
            "array[5] int g;",
            "for (i in 1:5) target += a[g[i]];",
            {"g": [1] * 4 + [3]},
            r"g\[5\] is 3",
        ),
        ("vector[3] y;", "y ~ normal(a, 1);", {"y": [1, 2, 3]}, "y has size 3, but a has size 2"),
        ("vector[3] w;", "w ~ normal(a[1], 1);", {"w": [1, math.nan, 3]}, r"w\[2\] is nan"),
        (
            "vector[20] x;",
            "x ~ normal(a[1] * log(x), 1);",
            {"x": [1] * 19 + [-1]},
            "20 of .* is nan",
        ),
        ("array[2] int k;", "k ~ binomial(3, inv_logit(a));", {"k": [1, 4]}, r"k\[2\] is 4, which"),
        ("vector<lower=0>[2] s;", "", {"s": [1, -2]}, r"s\[2\] is -2, but .* at least 0"),
        ("matrix[2, 3] m;", "", {"m": np.ones((3, 2))}, "3 x 2 in the data.*transpose"),
        ("int n;", "vector[n] v;", {"n": -1}, "size n of v is -1"),
        ("int n; vector[n] v;", "", {"n": 7}, "v is missing"),
    ],
)
def test_faults_in_data_are_named_at_binding(declared, model, data, message):
    code = f"data {{ {declared} }} parameters {{ vector[2] a; }} model {{ {model} }}"
    with pytest.raises(instan.DataError, match=message):
        instan.Model(code=code).bind(data)


def test_a_fault_in_an_included_file_names_that_file(tmp_path):
    (tmp_path / "pick.stan").write_text("real pick(vector x, int k) {\n  return x[k];\n}")
    (tmp_path / "main.stan").write_text("""functions {
      #include pick.stan
    } data { int k; } transformed data { print(pick([1, 2]', k)); }""")
    with pytest.raises(instan.DataError, match="^Line 2 of pick.stan: the index k is 3"):
        instan.Model(tmp_path / "main.stan").bind({"k": 3})


def test_a_huge_array_is_refused():
    code = "data { int n; } transformed data { matrix[n, n] m; m[1, 1] = 2; print(sum(m)); }"
    with pytest.raises(instan.DataError, match="not enough memory"):
        instan.Model(code=code).bind({"n": 1_000_000})


def test_an_endless_loop_can_be_interrupted():
    model = instan.Model(
        code="""data { int n; }
      transformed data { real x = 0; while (n > 0) x = cos(x); print(x); }"""
    )
    model.bind({"n": 0})
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.bind({"n": 1})


def test_long_programs_compile():
    steps = "x = sin(x) * 0.5 + a;" * 700
    terms = " + ".join(["a * x"] * 600)
    code = f"parameters {{ real a; }} model {{ real x = 0; {steps} target += {terms}; }}"
    x = 0.0
    for _ in range(700):
        x = math.sin(x) * 0.5 + 0.3
    lp, gradient = density(code, [0.3])
    assert lp == pytest.approx(600 * 0.3 * x)
    assert gradient[0] == pytest.approx(600 * (x + 0.3 / (1 - 0.5 * math.cos(x))))

import pickle

import pytest
from support.trees import messages, stanc_accepts

from instan.compiler.stan import check, deferred, diagnose, render
from instan.errors import ProgramError

FRAME = """\
functions {{ {functions} }}
data {{ int N; vector[N] x; vector[N] y; array[N] int k; array[N] real a; {data} }}
parameters {{ real m; real<lower=0> s; {parameters} }}
model {{
  {model}
}}
generated quantities {{ {generated} }}
"""


def framed(part, text):
    empty = dict.fromkeys(("functions", "data", "parameters", "model", "generated"), "")
    return FRAME.format(**empty | {part: text})


# Each program has one fault. The caret must start at the @, and the message hold the words.
FAULTS = {
    "model": [
        ("y ~ normal(m, s)@\n m ~ normal(0, 1);", "lacks its `;`"),
        ("y ~ normal(exp(m, s)@;", "Add the `)`"),
        ("y ~ normal(m, s)@);", "closes nothing"),
        ("y ~ normal(m + 2@x, s);", "operator is missing"),
        ("y ~ normal(m*@*2, s);", "written `^`"),
        ("y ~ normal(m @— 1, s);", "Type `-`"),
        ("real my@.var = 1; my.var ~ normal(0, 1);", "`a_b`"),
        ('print(@"a, m);', "not closed"),
        ("for (@int i = 1; i <= N; i++) { y[i] ~ normal(m, s); }", "for (n in 1:N)"),
        ("for @i in 1:N { y[i] ~ normal(m, s); }", "for (n in 1:N)"),
        ("if (m @= 1) { target += 1; } else { target += 2; }", "`==`"),
        ("if (m > 0 @and s > 1) target += 1;", "`&&`"),
        ("if (m > 0) { target += 1; } @elif (m < 0) { target += 2; }", "else if"),
        ("if (m > 0) { target += 1;\n @else { target += 2; }", "`}` is missing"),
        ("@float z = 1; target += z;", "`real`"),
        ("real@[N] z; z[1] = 1;", "array[N] real"),
        ("@vector z; z[1] = 1;", "vector[N]"),
        ("real @model = 3; model += 1;", "reserved"),
        ("int n = @2147483648;", "too large"),
        ("target @= 1;", "target +="),
        ("@m == 1;", "Assign with `=`"),
        ("y ~ normal(@mm, s); y ~ normal(mm, s);", "Did you mean `m`"),
        ("for (i in 1:N) { real z = i; }\n target += @z;", "inside its own loop"),
        ("target += @z;\n real z = 1;", "before its first use"),
        ("real @x = 1; target += x;", "already declared, on line 2"),
        ("target += @pi;", "pi()"),
        ("m ~ @t(3, 0, 1);", "`student_t`"),
        ("m ~ @dnorm(0, 1);", "`normal`"),
        ("s ~ @half_cauchy(0, 1);", "<lower=0>"),
        ("y ~ @normal_lpdf(m, s);", "plain `normal`"),
        ("y ~ @normal(m);", "normal(mu, sigma)"),
        ("@y ~ poisson(s);", "Declare `y` as an array[] int"),
        ("k ~ binomial(@s, m);", "must be an int"),
        ("y ~ normal(@x * y, s);", "`.*`"),
        ("y ~ normal(@a * s, s);", "to_vector"),
        ("y ~ normal(x[@y], s);", "array[N] int"),
        ("y ~ normal(@x[1, 2], s);", "at most 1 index"),
        ("y ~ normal(@x(1), s);", "x[...]"),
        ("x ~ dirichlet(y) @T[0, 1];", "dirichlet_lcdf"),
        ("k[1] ~ poisson(s) T[@0.5, ];", "must be an int"),
        ("target += @normal_lpdf(y, m, s);", "normal_lpdf(y | ...)"),
        ("target += @poisson_lpdf(k | s);", "`poisson_lpmf`"),
        ("target += @pow(m | 2);", "no `|`"),
        ("target += @length(x);", "`size`"),
        ("target += @max(m, 0);", "`fmax`"),
        ("target += to_int(@m);", "needs data"),
        ("@normal_lpdf(y | m, s);", "target +="),
        ("real z = @normal_rng(m, s);", "generated quantities"),
        ("@real<lower=0> z = s;", "cannot have bounds"),
        ("vector[N] z = @a;", "to_vector(a)"),
        ("row_vector[N] z = @x;", "Transpose"),
        ("int z = @2 ^ 3;", "to_int"),
        ("real z = N ? m : @x;", "one type"),
        ("@m = 3;", "transformed parameters"),
        ("for (i in 1:N) @i = 2;", "cannot change"),
        ("for (i in @N) target += 1;", "1:N"),
        ("real b; (b, @b) = (1, 2);", "twice"),
        ("array[2] int j = {1, 2}; j[@j[1]] = 1;", "used as an index"),
        ("@jacobian += m;", "transformed parameters"),
        ("@break;", "only in a loop"),
        ("@return;", "only in a function"),
    ],
    "functions": [
        ("real @f(real z) { if (z > 0) return z; }", "without returning"),
        ("real f(real z) { return @N; }", "pass it as one"),
        ("real f(real z) { return @normal_rng(z, 1); }", "`f_rng`"),
        ("void f(real z) { @z ~ normal(0, 1); }", "`f_lp`"),
        ("void f_lp(real z) { target += @normal_lupdf(z | 0, 1); }", "`_lpdf` or `_lpmf` form"),
        ("real f(real z) { @z = 1; return z; }", "Copy it"),
        ("real f(vector[@3] z) { return 1; } real g() { return f([1]'); }", "no sizes"),
        ("real f(real@<lower=0> z) { return z; }", "no constraints"),
        ("real @f_lpdf(int n) { return n; }", "`f_lpmf`"),
        ("real @f_lupdf(real z) { return z; }", "`f_lpdf`"),
        ("real @exp(real z) { return z; }", "its own `exp`"),
        ("real f(real z) { return z; } int @f(real z) { return 1; }", "already defined"),
        ("void f() { } real g() { return @f(); }", "void"),
        (
            "int f(int i, real z) { return 1; } int f(real z, int i) { return 2; }"
            "int g() { return @f(1, 1); }",
            "equally well",
        ),
        (
            "vector f(vector u) { return u; } void g() { print(ode_rk45(@f, [1]', 0, {1})); }",
            "needs a function(real, vector, ...) -> vector",
        ),
    ],
    "data": [
        ("real @z = 1;", "transformed data"),
        ("vector[N]@<lower=0> z;", "before the size"),
        ("real<@lowr=0> z;", "`lower`"),
        ("int<lower=@0.5> z;", "must be an int"),
        ("vector[@2.0] z;", "A size must be an int"),
        ("@y ~ normal(0, 1);", "Move this statement to `model`"),
    ],
    "parameters": [
        ("tuple(int, real) @z;", "on its own"),
        ("real z @~ normal(0, 1);", "in the model"),
        ("simplex@<lower=0>[3] z;", "constrained already"),
    ],
    "generated": [
        ("int n = 2; vector[@n] z;", "must come from data"),
        ("real z = @normal_rng(x, s);", "a draw for each"),
        ("real z = 0; @z ~ normal(m, s);", "_rng"),
    ],
}
WHOLE = [
    ("@parameter { real m; } model { m ~ normal(0, 1); }", "`parameters`"),
    ("model { m ~ normal(0, 1); } @parameters { real m; }", "must come before `model`"),
    ("data { int N;\n@parameters { vector[N] m; }", "`{` of line 1"),
    ("model {\n  for (i in 1:2) {\n    target += i;\n  target += 1;\n}@", "`{` of line 2"),
    ("model {\n  for (i in 1:2)\n    print(i);\n    print(i);\n  }\n@}", "`}` on line 5"),
    ("model { real z = 1; }\ngenerated quantities { real w = @z; }", "transformed parameters"),
    ("@1 data {\n2 int N;\n3 }", "remove the numbers"),
    ("model { @/* target += 1; }", "never closed"),
]
CASES = [(framed(part, text), words) for part in FAULTS for text, words in FAULTS[part]] + WHOLE


@pytest.mark.parametrize("marked, words", CASES, ids=[words for _, words in CASES])
def test_one_fault_gives_one_error_at_its_place(marked, words):
    before, code = marked.partition("@")[0], marked.replace("@", "")
    (error,) = messages(code)
    assert (error.line, error.column) == (before.count("\n") + 1, len(before.split("\n")[-1]) + 1)
    assert words in f"{error.message} {error.fix}"
    assert not stanc_accepts(code)


def test_a_missing_semicolon_hides_no_later_fault():
    errors = messages("data { int n\n}\nmodel { target += nn; }")
    assert [(e.line, e.code) for e in errors] == [(1, "syntax"), (3, "unknown-variable")]


REGRESSION = """\
data {
  int n;
  vector[n] dose;
  vector[n] response;
  real new_dose;
}
parameters {
  real slope;
  real<upper=0> spread;
}
transformed parameters {
  vector[n] line = slope * dose;
}
model {
  response ~ normal(line, spread)
}
generated quantities {
  real guess = normal_rng(line, spread);
}
"""
REPORT = """\
Warning in dose.stan, line 9, column 3:
    9 |   real<upper=0> spread;
      |   ^^^^^^^^^^^^^
  `spread` is declared to lie below 0, but the argument `sigma` of `normal` on line 15 allows \
only values above 0. No value meets both.
  Declare it with `<lower=0>`.

Error in dose.stan, line 15, column 34:
   15 |   response ~ normal(line, spread)
      |                                  ^
  This statement lacks its `;`.
  Add `;` after `)`.

Error in dose.stan, line 18, column 16:
   18 |   real guess = normal_rng(line, spread);
      |                ^^^^^^^^^^^^^^^^^^^^^^^^
  The value of `guess` must be a real, but `normal_rng(line, spread)` is an array[] real.
  `line` holds many values, so this gives a draw for each. For one draw pass single numbers; for \
all of them declare an array.
  The data variable `new_dose` is never used: was this meant to use it?

2 errors and 1 warning."""


def test_three_kinds_of_fault_are_reported_together():
    with pytest.raises(ProgramError) as caught:
        check(REGRESSION, "dose.stan")
    assert str(caught.value) == render(diagnose(REGRESSION, "dose.stan")) == REPORT
    assert str(pickle.loads(pickle.dumps(caught.value))) == REPORT


def test_old_arrays_and_a_textbook_name_are_reported_together():
    code = "data { vector[2] u[4]; } parameters { real c; } model { u[, 1] ~ t(3, c, 1); }"
    note, error = diagnose(code)
    assert "`array[4] vector[2] u`" in note.fix and "`student_t`" in error.fix


def test_an_excerpt_is_short_and_holds_no_control_characters():
    (error,) = messages("model {" + " " * 5000 + 'print("\x1b[2J", nope);' + " " * 5000 + "}")
    _, excerpt, carets, *_ = str(error).splitlines()
    assert "\x1b" not in excerpt and len(excerpt) < 120
    assert excerpt[carets.index("^") :].startswith("nope")


def test_a_byte_order_mark_and_windows_line_ends_change_nothing():
    assert diagnose("\ufeff" + REGRESSION.replace("\n", "\r\n")) == diagnose(REGRESSION)


@pytest.mark.parametrize(
    "code, feature",
    [
        ("data { complex z; complex_vector[2] w; } model { print(z * w); }", deferred.COMPLEX),
        ("model { print(2 + 3i); }", deferred.COMPLEX),
        ("model { print(fft([1, 2]')); }", deferred.COMPLEX),
        ("model { print(dae(1)); }", deferred.DAE),
        ("model { {1} ~ laplace_marginal_poisson_log(1); }", deferred.LAPLACE),
        ("functions { real f(real x); } model { target += f(1); }", deferred.EXTERNAL),
    ],
)
def test_deferred_features_are_refused_by_name(code, feature):
    (error,) = messages(code)
    assert feature.title in error.message and error.fix == feature.instead

"""Random well-typed Stan programs, full of what makes differentiation hard."""

import numpy as np

_HEAD = """
functions {
  real clip(real x, real y) {
    if (x > y) return y * 0.5;
    for (k in 1:3) if (x * k > 0.4) return sin(x) * k;
    return x - y;
  }
  vector smooth(vector x, real w) {
    vector[size(x)] out = x;
    for (k in 2:size(x)) out[k] = w * out[k - 1] + tanh(x[k]);
    return out;
  }
  vector above(vector x, real t) {
    int n = 0;
    for (k in 1:size(x)) n += x[k] > t;
    if (n == 0) return [t]';
    vector[n] out;
    n = 1;
    for (value in x) if (value > t) { out[n] = value; n += 1; }
    return out;
  }
  real nest(real x, int n) {
    return n <= 0 ? x : cos(nest(x * 0.9, n - 1)) * x;
  }
}
data {
  int N; int K;
  vector[N] x; matrix[N, K] X; array[N] int g; array[N] int y; array[N] int pick;
}
parameters { real a; real<lower=0> s; vector[N] v; vector[K] b; vector<lower=-1, upper=2>[K] c; }
model {
  real p = a; real r = 0.3;
  vector[N] u = v; vector[N] w = x; vector[K] k = c;
  matrix[N, K] M = X;
"""


def random_data(random):
    rng = np.random.default_rng(random.randrange(2**32))
    n, k = random.choice([3, 7, 11, 21]), random.choice([2, 5, 10])
    return {
        "N": n,
        "K": k,
        "x": rng.normal(size=n).round(random.choice([0, 3])) + 0.05,
        "X": rng.normal(size=(n, k)).round(random.choice([0, 3])) + 0.05,
        "g": rng.integers(1, k + 1, n),
        "y": rng.integers(0, 2, n),
        "pick": rng.integers(1, n + 1, n),
    }


class Writer:
    """With `wild`, indices and sizes may be anything. With `constants`, there is no `~`."""

    def __init__(self, random, wild=False, constants=False):
        self.random, self.wild, self.constants = random, wild, constants
        self.rows, self.columns, self.scalars = [], [], ["p", "r"]
        self.names = self.loops = 0

    def one_of(self, *templates):
        """Each hole of the chosen template is filled by the method that it names."""
        return self.random.choice(templates).format_map(self)

    def __getitem__(self, hole):
        name, depth = hole.rstrip("0123456789"), hole.lstrip("abcdefghijklmnopqrstuvwxyz_")
        return getattr(self, name)(*[int(depth)] if depth else [])

    def program(self):
        body = "\n".join(self.statement(2) for _ in range(self.random.randint(1, 4)))
        ending = self.one_of("", "target += p + r;", "target += sum(tanh(u)) + sum(k) + sum(M);")
        return f"{_HEAD}{body}\n{self.term()}\n{ending}\n}}"

    def index(self, *tame):
        if self.wild and self.random.random() < 0.08:
            return self.one_of(
                *("0", "-3", "N + 1", "2000000000", "N * N", "to_int(1e3 * x[1])"),
                *(
                    "({real0} > 0) * 2000000000",
                    "N %/% (K - 2)",
                    "-2147483647 - 1",
                    "(a > 0 ? 900000 : 1)",
                ),
            )
        return self.one_of(*tame)

    def row(self):
        moving = [f for i in self.rows for f in (i, i, i, f"pick[{i}]", f"N + 1 - {i}")]
        return self.index("1", "N", "(a > 0 ? 2 : 3)", *moving, *moving)

    def column(self):
        return self.index("1", "K", *self.columns * 4, *[f"g[{i}]" for i in self.rows] * 3)

    def scalar(self):
        return self.random.choice(self.scalars)

    def real(self, depth):
        if depth == 0 or self.random.random() < 0.2:
            return self.one_of(
                *("a", "s", "0.7", "{scalar}", "{scalar}", "x[{row}]", "v[{row}]", "u[{row}]"),
                *("w[{row}]", "b[{column}]", "k[{column}]", "M[{row}, {column}]"),
            )
        e, t, n = (f"{{{hole}{depth - 1}}}" for hole in ("real", "test", "vector"))
        return self.one_of(
            *(f"({e} + {e})", f"({e} - {e})", f"({e} * {e})", f"({e} / (1 + square({e})))"),
            *(f"tanh({e})", f"log1p_exp({e})", f"exp(-square({e}))", f"({t} ? {e} : {e})"),
            *(f"clip({e}, {e} + 0.01)", f"mean({n})", f"log_sum_exp({n})", f"nest({e}, K)"),
            *("(M[{row}] * k)", f"sum(above({n}, 0.123))", "sum(u[{row}:{row}])"),
            *(f"normal_lpdf({n} | {e}, s + 3) / N", f"inv_logit({e}) ^ 2"),
        )

    def test(self, depth):
        e = f"{{real{depth}}}"
        return self.one_of(f"{e} > 0.111", f"{e} < 0.222 && a > -1", "y[{row}] == 1", "K > 2")

    def vector(self, depth):
        if depth == 0:
            return self.one_of("u", "v", "w", "x", "b[g]", "k[g]", "u[pick]", "M[:, {column}]")
        e, t, n = (f"{{{hole}{depth - 1}}}" for hole in ("real", "test", "vector"))
        return self.one_of(
            *(n, f"({n} + {e})", f"({e} * {n})", f"({n} .* {n})", f"({n} - {n})", f"tanh({n})"),
            *("(X * b)", "(M * k)", f"smooth({n}, 0.5)", f"({t} ? {n} : {n})", f"softmax({n})"),
            *(f"cumulative_sum({n}) / N", f"rep_vector({e}, N)", f"reverse({n})"),
        )

    def term(self):
        text = self.one_of(
            *("target += {real2};", "x ~ normal({vector2}, s);", "{vector1} ~ normal(a, s);"),
            *("x[{row}] ~ normal({real2}, s);", "y ~ bernoulli(inv_logit(tanh({vector2})));"),
            *("target += -dot_self({vector1});", "y[{row}] ~ poisson_log(tanh({real1}));"),
            *("w ~ student_t(4, {real1}, s);", "x ~ normal({vector2}, exp(c[g]));"),
        )
        if "~" not in text or not self.constants:
            return text
        variate, density = text.split(" ~ ")
        family, arguments = density.split("(", 1)
        return (
            f"target += {family}_{'lpmf' if variate[0] == 'y' else 'lpdf'}({variate} | {arguments}"
        )

    def statement(self, depth):
        if depth and self.random.random() < 0.6:
            return self.random.choice([self.loop, self.loop, self.branch, self.repeat])(depth - 1)
        if self.loops and self.random.random() < 0.15:
            return self.one_of("if ({test1}) break;", "if ({test1}) continue;")
        if self.random.random() < 0.3:
            return self.term()
        return self.one_of(
            *("{scalar} = tanh({real2});", "{scalar} += tanh({real2});", "u = tanh({vector2});"),
            *("u[{row}] = tanh({real2});", "w[{row}] += tanh({real1});", "w += tanh({vector1});"),
            *("k[{column}] *= tanh({real1});", "M[{row}, {column}] = tanh({real1});"),
            *("u[2:N] = u[1:(N - 1)];", "w[pick] = tanh({vector1});", "M[{row}] = k';"),
        )

    def block(self, depth):
        name = self.fresh("t")
        first = f"real {name} = {self.real(1)};"
        self.scalars.append(name)
        rest = " ".join(self.statement(depth) for _ in range(self.random.randint(1, 3)))
        self.scalars.pop()
        return f"{{ {first} {rest} }}"

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def branch(self, depth):
        return self.one_of("if ({test1}) ") + self.one_of(
            f"{{block{depth}}}", f"{{block{depth}}} else {{block{depth}}}"
        )

    def loop(self, depth):
        name, by_rows = self.fresh("i"), self.random.random() < 0.7
        ends = self.one_of("1:N", "1:N", "2:N", "1:{row}") if by_rows else "1:K"
        if self.wild and by_rows:
            ends = f"1:min({ends[2:]}, 50)"
        counters = self.rows if by_rows else self.columns
        counters.append(name)
        self.loops += 1
        body = self.block(depth)
        self.loops -= 1
        counters.pop()
        return f"for ({name} in {ends}) {body}"

    def repeat(self, depth):
        name, test = self.fresh("n"), self.test(1)
        self.loops += 1
        body = self.block(depth)
        self.loops -= 1
        loop = f"while ({name} < 2 || ({name} < 5 && {test})) {{ {name} += 1; {body} }}"
        return f"{{ int {name} = 0; {loop} }}"


def panel_data(random):
    """Enough rows for several vector passes, many of which are the same."""
    rng = np.random.default_rng(random.randrange(2**32))
    n, k = random.choice([19, 32, 43]), random.choice([3, 6, 11])
    kinds = rng.integers(0, random.choice([4, n]), n)

    def column(values):
        return values[kinds if random.random() < 0.8 else rng.permutation(kinds)]

    return {
        "N": n,
        "K": k,
        "x": column(rng.normal(size=n)),
        "X": column(rng.normal(size=(n, k)).round(random.choice([0, 3])) + 0.05),
        "g": column(rng.integers(1, k + 1, n)),
        "y": column(rng.integers(0, 2, n)),
        "pick": column(rng.integers(1, n + 1, n)),
    }


class PanelWriter(Writer):
    """Loops over rows that fill matrices and read them, and that seldom stray from their row."""

    def program(self):
        self.locals, self.counters = [], []
        loops = [self.over_rows(terms=False) for _ in range(self.random.randint(0, 2))]
        loops += [self.over_rows(terms=True) for _ in range(self.random.randint(1, 2))]
        return f"{_HEAD}matrix[K, N] W = X'; vector[K] spare = c;\n" + "\n".join(loops) + "\n}"

    def over_rows(self, terms):
        self.terms = terms
        if self.random.random() < 0.15:
            self.counters = ["j"]
            body, self.counters = self.statement(0), []
            return f"for (j in 1:K) for (i in 1:N) {body}"
        start = self.one_of("", "", "spare = b * {real0};", "spare[{column}] = {real0};")
        self.locals = ["spare"] * bool(start)
        body, self.locals = self.block(2), []
        return f"for (i in 1:N) {{ {start} {body} }}"

    def row(self):
        return self.index("pick[i]", "1", "N + 1 - i") if self.random.random() < 0.02 else "i"

    def column(self):
        moving = [f for j in self.counters for f in (j, j, j, f"K + 1 - {j}")]
        return self.index("1", "K", "g[i]", *moving * 2)

    def cell(self):
        own = [f"{name}[{{column}}]" for name in self.locals] * 2
        return self.one_of("M[{row}, {column}]", "M[{row}][{column}]", "W[{column}, {row}]", *own)

    def real(self, depth):
        if depth == 0 or self.random.random() < 0.2:
            return self.one_of(
                *("a", "s", "{scalar}", "x[{row}]", "w[{row}]", "X[{row}, {column}]"),
                *("b[{column}]", "c[{column}]", "X[{row}, {column}]"),
                *("{cell}",) * self.random.choice([0, 4]),
                *("v[{row}]",) * (self.random.random() < 0.2),
            )
        e, t = (f"{{{hole}{depth - 1}}}" for hole in ("real", "test"))
        return self.one_of(
            *(f"({e} + {e})", f"({e} * {e})", f"({e} - {e})", f"tanh({e})", f"({t} ? {e} : {e})"),
            *("(X[{row}] * b)", "sum(b[1:g[i]])", "log_sum_exp(M[{row}])", f"inv_logit({e})"),
            f"softmax(cumulative_sum(c[1:g[i]] * {e}))[g[i]]",
        )

    def statement(self, depth):
        if depth and self.random.random() < 0.6:
            return self.random.choice([self.loop, self.loop, self.branch])(depth - 1)
        if self.terms and self.random.random() < 0.85:
            return self.term()
        rare = ["{scalar} += tanh({real1});"] * (self.random.random() < 0.3)
        return self.one_of(
            *("{cell} = tanh({real2});",) * 3, "{cell} += {real0};", "w[{row}] = {real1};", *rare
        )

    def term(self):
        family, given = self.random.choice(
            [("normal", "X[{row}, {column}] | {real2}, s"), ("student_t", "x[i] | 4, {real1}, s")]
        )
        return self.one_of(f"target += {family}_lpdf({given});", "target += tanh({real2});")

    def block(self, depth):
        if self.random.random() < 0.6:
            count = self.random.randint(1, 3)
            return f"{{ {' '.join(self.statement(depth) for _ in range(count))} }}"
        name = self.fresh("z")
        first = f"vector[K] {name} = c * {self.real(0)};"
        self.locals.append(name)
        rest = super().block(depth)
        self.locals.pop()
        return f"{{ {first} {rest} }}"

    def loop(self, depth):
        name = self.fresh("j")
        ends = self.one_of("1:K", "1:K", "2:K", "1:g[i]", "g[i]:K", "(1 + y[i]):(g[i] - 1)")
        self.counters.append(name)
        body = self.block(depth)
        self.counters.pop()
        return f"for ({name} in {ends}) {body}"

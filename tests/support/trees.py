"""What a checked tree must satisfy, and ways to damage a program."""

import re

from instan.compiler.library import signatures
from instan.compiler.library.types import INT, REAL, UNKNOWN, VOID
from instan.compiler.stan import diagnose, tree
from instan.compiler.stan.syntax.words import RECENT, RESERVED

PIECES = re.compile(r"//[^\n]*|\w+|\s+|.", re.DOTALL)
SPARE = [
    *sorted(RESERVED | RECENT),
    *"()[]{}<>,;:?|~^'%\\+-*/=!.\"#$\n\0é∼",
    *(".*", "./", "+=", "<-", "&&", "%/%", "/*", ".1", "0", "1.5", "1e999", "2i", "T[0,]", "[1]"),
    *("normal_rng", "normal_lupdf", "reduce_sum", "ode_rk45", "lp__", "if_else", "#include"),
]

# A program with something of every kind in it.
EVERYTHING = """
functions {
  real twice(real x);
  real twice(real x) { return 2 * x; }
  vector twice(vector x) { return 2 * x; }
  int fib(int n) { if (n < 2) return n; else return fib(n - 1) + fib(n - 2); }
  real fold_lpdf(real y, real s) { return normal_lupdf(y | 0, s); }
  real fold_lcdf(real y, real s) { return normal_lcdf(y | 0, s); }
  real fold_lccdf(real y, real s) { return normal_lccdf(y | 0, s); }
  real fold_rng(real s) { return abs(normal_rng(0, s)); }
  real part_lpmf(array[] int slice, int first, int last, vector eta) {
    return poisson_log_lupmf(slice | eta[first:last]);
  }
  void shrink_lp(vector b) { b ~ std_normal(); target += -0.1 * sum(b); }
  real lift_jacobian(real x) { jacobian += x; return exp(x); }
  vector decay(real t, vector u, real rate, data int n) { return -rate * u / n; }
  tuple(real, array[] int) split(data real x) { return (x, {1, to_int(x)}); }
}
data {
  int<lower=1> N;
  array[N] int<lower=0, upper=100> k;
  vector[N] y;
  matrix[N, 2] X;
  array[2] tuple(real<lower=0>, simplex[3]) pairs;
}
transformed data {
  real noise = fold_rng(1_0.5e-1), spare;
  array[2] int pick;
  (spare, pick) = split(pairs[1].1);
  int n = 0;
  while (1) { n += 1; if (n % 2) continue; else if (n > fib(4) || !N) break; }
}
parameters {
  real<lower=0> s;
  real<offset=noise, multiplier=s> m;
  vector<upper=[1, spare]'>[2] b;
  cholesky_factor_corr[2] L;
  sum_to_zero_vector[N] z;
}
transformed parameters {
  vector[N] eta = twice(m) + X * (L \\ b) + twice(z) .* y .^ 2;
  real r = lift_jacobian(m);
}
model {
  array[2] vector[2] u = ode_rk45(decay, b, 0, {1, 2.5}, r, N);
  shrink_lp(b);
  L ~ lkj_corr_cholesky(2);
  s ~ fold(3) T[0, 10];
  k[1] ~ poisson(r) T[1, ];
  profile("likelihood") { target += reduce_sum(part_lupmf, k, 1, eta); }
  for (i in 1:N) y[i] ~ student_t(4, i > 1 ? y[i - 1] : 0, -s ^ 2 + u[2, 1] + N %/% 2);
  for (v in u) { if (v[1] < 0 && target() < 0) reject("low: ", v[pick]); }
}
generated quantities {
  array[N] real again = normal_rng(eta, s);
  matrix[2, 2] M = [[1, 2], X[1]] / L;
  M[:, 1] .*= b;
  M[1][2:] = [pairs[2].2[1]];
  if (is_nan(s)) fatal_error("no scale"); else print(M', " ", (1, b));
}
"""


def messages(code, severity="error"):
    return [d for d in diagnose(code) if d.severity == severity]


def stanc_accepts(code):
    """The verdict of the copy of stanc in stanli."""
    import stanli

    try:
        stanli.stan_to_mir(code)
    except RuntimeError:
        return False
    return True


def mutate(code, random):
    """The program with a few of its tokens removed, replaced, moved or repeated."""
    pieces = PIECES.findall(code)
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        words = [k for k, piece in enumerate(pieces) if piece.strip()]
        if not words:
            break
        k, other = random.choice(words), random.choice(words)
        alike = [p for p in pieces if p.isidentifier() and p not in RESERVED] or ["x"]
        match random.randrange(8):
            case 0:
                del pieces[k]
            case 1:
                pieces[k] = random.choice(SPARE)
            case 2:
                pieces.insert(k, f" {random.choice(SPARE)} ")
            case 3:
                pieces[k], pieces[other] = pieces[other], pieces[k]
            case 4:
                pieces[k:k] = pieces[other : other + random.randrange(30)]
            case 5:
                del pieces[k : k + random.choice([3, 10, 30, len(pieces)])]
            case _:
                names = [j for j in words if pieces[j] in alike] or words
                pieces[random.choice(names)] = random.choice(alike)
    return "".join(pieces)


def verify(program):
    """Assert the guarantees that the docstrings of `tree` give."""
    roots = [f.body for f in program.functions] + [s for b in program.blocks.values() for s in b]
    for node in tree.walk(*roots):
        assert not isinstance(node, tree.Broken), node
        assert node.span.line >= 1
        if isinstance(node, tree.Expression):
            assert node.type != UNKNOWN, node
            assert not (node.varies and node.type.discrete), node
        match node:
            case tree.Variable(name):
                assert node.declaration.name == name and node.declaration.type == node.type
            case tree.Call(_, arguments) if isinstance(node.callee, tree.Definition):
                assert [a.type for a in arguments] == [a.type for a in node.callee.arguments]
            case tree.Call(name, arguments):
                given = tuple(a.type for a in arguments)
                if not any(isinstance(a, tree.FunctionName) for a in arguments):
                    match = signatures.resolve(re.sub("_lup(.f)$", r"_lp\1", name), given)
                    assert match.cost == 0 and match.result == node.type, node
            case tree.Promote(value):
                assert value.type != node.type and value.type.rank == node.type.rank
            case tree.Assign(target, value):
                assert target.type == value.type
                assert all(path[0].declaration.reassigned for path in tree.paths(target))
            case tree.Declaration() if node.value:
                assert node.value.type == node.type
            case tree.If(test) | tree.While(test) | tree.Conditional(test):
                assert test.type == INT
            case tree.Sized():
                assert all(size.type == INT for size in node.dims + node.sizes)
                assert len(node.dims + node.sizes) == node.type.rank
            case tree.Sample(density, truncation):
                assert density.type == REAL and density.drops_constants
                if truncation:
                    assert bool(truncation.lower) == bool(truncation.at_lower)
                    assert bool(truncation.upper) == bool(truncation.at_upper)
            case tree.Perform(call):
                assert call.type == VOID

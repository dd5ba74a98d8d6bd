"""A use of every function that takes a user's function."""

from support.against_stan import Group

GROUPS = {}

_EQUATIONS = """
vector linear(real t, vector y, matrix rates) { return rates * y; }
vector growth(real t, vector y, real rate) { return rate * cos(t) * y .* (1 - y); }
array[] real decay(real t, array[] real y, array[] real theta, data array[] real x,
                   data array[] int n) {
  return {-theta[1] * y[1], n[1] * x[1] * y[1]};
}
vector stiff(real t, vector y, real p, real q) {
  real slow = p * y[1] - 1e4 * y[2] * y[3];
  real fast = 3e7 * q * y[2] ^ 2;
  return [-slow, slow - fast, fast]';
}
vector drain(real t, vector y, real rate) { return -rate * y .* exp(0.1 * log(y)); }
"""
_FLOW = "{matrix_exp(0.5 * A) * v, matrix_exp((1 + p) * A) * v}"
_LOGISTIC = "{inv_logit(v + a * (sin(3 + p) - sin(-q)))}"
_DECAYED = "[[a * exp(-2 * p), b + 1.5 * a * (1 - exp(-2 * p)) / p]]"
_OLD = "decay, {a, b}, 0, {2.0}, {p}, {0.5}, {3}"

GROUPS["equations at 1e-6"] = Group(
    f"""
ode_rk45(linear, v, 0, {{0.5, 1 + p}}, A) ==> {_FLOW}
ode_ckrk(growth, inv_logit(v), -q, {{3 + p}}, a) ==> {_LOGISTIC}
ode_rk45(drain, rep_vector(1, N), 0, {{400}}, p)[1, 1] ==> (1 + 40 * p) ^ -10
integrate_ode({_OLD}) ==> {_DECAYED}
integrate_ode_rk45({_OLD}) ==> {_DECAYED}
""",
    _EQUATIONS,
    5e-6,
)

GROUPS["equations at 1e-10"] = Group(
    f"""
ode_rk45_tol(linear, v, 0, {{0.5, 1 + p}}, 1e-10, 1e-10, 1000, A) ==> {_FLOW}
ode_ckrk_tol(growth, inv_logit(v), -q, {{3 + p, 3 + p}}, 1e-10, 1e-10, 1000, a)[2:] ==> {_LOGISTIC}
ode_adams(growth, inv_logit(v), -q, {{3 + p}}, a) ==> {_LOGISTIC}
ode_adams_tol(growth, inv_logit(v), -q, {{3 + p}}, 1e-9, 1e-11, 500, a) ==> {_LOGISTIC}
ode_bdf(linear, v, 0, {{0.5, 1 + p}}, A) ==> {_FLOW}
ode_bdf_tol(growth, inv_logit(v), -q, {{3 + p}}, 1e-9, 1e-11, 500, a) ==> {_LOGISTIC}
integrate_ode_adams({_OLD}, 1e-9, 1e-9, 1e3) ==> {_DECAYED}
ode_bdf(drain, [1]', 0, {{2, 4e5}}, p)[:, 1] ==> {{(1 + 0.2 * p) ^ -10, 0}}
integrate_ode_bdf({_OLD}) ==> {_DECAYED}
ode_adjoint_tol_ctl(growth, inv_logit(v), -q, {{3 + p}}, 1e-9, rep_vector(1e-10, N), 1e-6, \
rep_vector(1e-6, N), 1e-6, 1e-6, 1000, 10, 1, 2, 2, a) ==> {_LOGISTIC}
""",
    _EQUATIONS,
    1e-7,
)

GROUPS["stiff equations"] = Group(
    "log(ode_bdf_tol(stiff, [1, 0, 0]', 0, {0.4, 40, 4e4}, 1e-10, 1e-14, 5000, 0.04 * p, q))",
    _EQUATIONS,
    1e-6,
)

GROUPS["roots"] = Group(
    """
solve_newton(cubic, rep_vector(1, N), S, pv) ==> pv
solve_powell(bounded, rep_vector(20, N), v) ==> v
solve_newton_tol(bounded, w, 1e-3, 1e-9, 100, v) ==> v
solve_powell_tol(crossed, [0, 0]', 1e-10, 1e-9, 100, p) ==> [2 * p, p]'
algebra_solver(old, [1]', [p]', {0.5}, {2}) ==> [log(p)]'
algebra_solver(old, [0]', [p]', {0.5}, {2}, 1e-9, 1e-9, 50) ==> [log(p)]'
algebra_solver_newton(old, [1]', [p]', {0.5}, {2}) ==> [log(p)]'
algebra_solver_newton(old, [1]', [p]', {0.5}, {2}, 1e-3, 1e-9, 50) ==> [log(p)]'
""",
    """
vector cubic(vector x, matrix A, vector goal) { return A * (x ^ 3 - goal ^ 3); }
vector bounded(vector x, vector goal) { return atan(x - goal); }
vector crossed(vector x, real p) { return [x[1] - 2 * p, x[1] * x[2] - 2 * p ^ 2]'; }
vector old(vector y, vector theta, data array[] real x, data array[] int n) {
  return exp(y * x[1] * n[1]) - theta;
}
""",
)

GROUPS["integrals"] = Group(
    """
integrate_1d(bell, a - 2, a + p, {b, q}, {1.0}, {1}) ==> Phi((a + p - b) / q) - Phi((a - 2 - b) / q)
integrate_1d(bell, negative_infinity(), a, {b, q}, {1.0}, {1}, 1e-10) ==> Phi((a - b) / q)
integrate_1d_double_exponential(power, 0, positive_infinity(), 0.2 + p) ==> tgamma(0.2 + p)
integrate_1d_double_exponential_tol(edges, 0, 1, 1e-9, 0, 10, p / 2, q / 2) ==> beta(p / 2, q / 2)
integrate_1d_gauss_kronrod(tent, negative_infinity(), positive_infinity(), p) ==> 2 / p
integrate_1d_gauss_kronrod_tol(tent, a, a, 1e-9, 0, 5, p) ==> 0
""",
    """
real bell(real x, real xc, array[] real theta, data array[] real r, data array[] int n) {
  return exp(normal_lpdf(x | theta[1], theta[2])) * r[n[1]];
}
real power(real x, real xc, real shape) { return x ^ (shape - 1) * exp(-x); }
real edges(real x, real xc, real p, real q) {
  return x ^ (p - 1) * (x > 0.5 ? xc : 1 - x) ^ (q - 1);
}
real tent(real x, real xc, real rate) { return exp(-rate * abs(x)); }
""",
    1e-7,
)

GROUPS["shards"] = Group(
    """
reduce_sum(part, xs, 1, v) ==> dot_product(to_vector(xs), v)
reduce_sum_static(part, xs[1:0], 3, v) ==> 0
map_rect(shard, v, vs[1:2], {{0.5}, {2.0}}, {{1}, {2}}) ==> [0.5 * v[1] * vs[1, 1], \
2 * v[1] * vs[2, 1], 2 * v[2] * vs[2, 2]]
""",
    """
real part(array[] real slice, int start, int end, vector v) {
  return dot_product(to_vector(slice), v[start:end]);
}
vector shard(vector common, vector own, data array[] real x, data array[] int n) {
  return x[1] * head(common .* own, n[1]);
}
""",
)

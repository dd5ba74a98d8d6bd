"""Ten latent Gaussian models with simulated data, each in a spelling of its own."""

import numpy as np


def clinics(random):
    """Correlated effects on overdispersed counts, through a function, as brms writes them."""
    clinic, dose = random.integers(0, 40, 500), random.normal(size=500)
    lines = random.normal([1.0, 0.3], [0.6, 0.15], (40, 2))
    rate = np.exp(lines[clinic, 0] + lines[clinic, 1] * dose)
    code = """
    functions {
      matrix scaled(matrix z, vector sd, matrix L) {
        return transpose(diag_pre_multiply(sd, L) * z);
      }
    }
    data { int N, J; array[N] int clinic, visits; vector[N] dose; }
    parameters { real a, b; real<lower=0> shape; vector<lower=0>[2] sd_1; matrix[2, J] z;
                 cholesky_factor_corr[2] L; }
    transformed parameters {
      matrix[J, 2] r = scaled(z, sd_1, L);
      real lprior = student_t_lpdf(a | 3, 1, 2.5) + student_t_lpdf(sd_1 | 3, 0, 2.5);
      lprior += inv_gamma_lpdf(shape | 0.4, 0.3) + lkj_corr_cholesky_lpdf(L | 1);
    }
    model {
      vector[N] mu = rep_vector(0.0, N);
      mu += a + b * dose;
      for (n in 1:N) mu[n] += r[clinic[n], 1] + r[clinic[n], 2] * dose[n];
      target += neg_binomial_2_log_lpmf(visits | mu, shape) + lprior;
      target += std_normal_lpdf(to_vector(z));
    }"""
    visits = random.poisson(rate * random.gamma(4, 1 / 4, 500))
    return code, {"J": 40, "clinic": clinic + 1, "visits": visits, "dose": dose, "N": 500}


def shops(random):
    """Three correlated effects, centred, with a full covariance matrix."""
    shop, x = np.repeat(np.arange(25), 8), np.c_[np.ones(200), random.normal(size=(200, 2))]
    effects = random.normal([2, 1, -1], [1, 0.3, 0.1], (25, 3))
    code = """
    data { int N, J, K; array[N] int shop; array[N] row_vector[K] x; vector[N] y; }
    parameters { vector[K] usual; vector<lower=0>[K] tau; corr_matrix[K] Omega;
                 array[J] vector[K] beta; real<lower=0> sigma; }
    model {
      usual ~ normal(0, 5);
      tau ~ cauchy(0, 2.5);
      Omega ~ lkj_corr(2);
      beta ~ multi_normal(usual, quad_form_diag(Omega, tau));
      for (n in 1:N) y[n] ~ normal(x[n] * beta[shop[n]], sigma);
    }"""
    y = random.normal((x * effects[shop]).sum(axis=1), 0.8)
    return code, {"N": 200, "J": 25, "K": 3, "shop": shop + 1, "x": x, "y": y}


def adverts(random):
    """A level and a coefficient that both drift, written as innovations."""
    spend = random.gamma(2, 1, 150)
    level, effect = np.cumsum(random.normal(0, [[0.3], [0.05]], (2, 150)), axis=1)
    code = """
    data { int T; vector[T] spend, sales; }
    parameters { vector[2] first; vector<lower=0>[2] drift; real<lower=0> sigma; matrix[T, 2] e; }
    model {
      vector[T] level = first[1] + drift[1] * cumulative_sum(e[:, 1]);
      vector[T] effect = first[2] + cumulative_sum(drift[2] * e[:, 2]);
      first ~ normal(0, 10);
      drift ~ normal(0, 0.5);
      sigma ~ normal(0, 2);
      to_vector(e) ~ std_normal();
      sales ~ normal(level + effect .* spend, sigma);
    }"""
    sales = random.normal(10 + level + (1 + effect) * spend, 0.3)
    return code, {"T": 150, "spend": spend, "sales": sales}


def hatching(random):
    """A penalised spline for a probability, with its penalty as a quadratic form."""
    heat = random.uniform(0, 1, 400)
    basis = np.maximum(1 - np.abs(24 * heat[:, None] - np.arange(25)), 0)
    second = np.diff(np.eye(25), 2, axis=0)
    code = """
    data { int N, K; matrix[N, K] B; matrix[K, K] P; array[N] int hatched; }
    parameters { vector[K] w; real<lower=0> precision; }
    model {
      precision ~ gamma(1, 0.005);
      target += 0.5 * (K - 2) * log(precision) - 0.5 * precision * quad_form(P, w);
      hatched ~ bernoulli_logit(B * w);
    }"""
    hatched = random.binomial(1, 1 / (1 + np.exp(-2 * np.sin(5 * heat))))
    return code, {"N": 400, "K": 25, "B": basis, "P": second.T @ second, "hatched": hatched}


def districts(random):
    """A proper conditional autoregression on a lattice, from a list of neighbours."""
    cells = np.arange(100).reshape(10, 10)
    edges = np.r_[
        np.c_[cells[:-1].ravel(), cells[1:].ravel()],
        np.c_[cells[:, :-1].ravel(), cells[:, 1:].ravel()],
    ]
    near = np.zeros((100, 100))
    near[*edges.T] = near[*edges.T[::-1]] = 1
    degree, expected = near.sum(axis=0), random.gamma(3, 2, 100)
    field = random.multivariate_normal(np.zeros(100), np.linalg.inv(np.diag(degree) - 0.9 * near))
    code = """
    data { int N, E; array[E, 2] int edge; vector[N] degree, roots, expected; array[N] int cases; }
    parameters { real a; real<lower=0> tau; real<lower=0, upper=1> alpha; vector[N] phi; }
    model {
      real across = 0;
      for (e in 1:E) across += 2 * phi[edge[e, 1]] * phi[edge[e, 2]];
      target += 0.5 * (N * log(tau) + sum(log1m(alpha * roots)));
      target += -0.5 * tau * (dot_product(degree .* phi, phi) - alpha * across);
      a ~ normal(0, 2);
      tau ~ gamma(0.5, 0.005);
      cases ~ poisson_log(log(expected) + a + phi);
    }"""
    roots = np.linalg.eigvalsh(near / np.sqrt(np.outer(degree, degree)))
    data = {"N": 100, "E": len(edges), "edge": edges + 1, "degree": degree, "roots": roots}
    return code, data | {
        "expected": expected,
        "cases": random.poisson(expected * np.exp(field / 3)),
    }


def diets(random):
    """A regression on an intake that is measured twice, with error, in several towns."""
    town, intake = random.integers(0, 12, 200), random.normal(0, 1, 200)
    code = """
    data { int N; array[N] int town; array[2] vector[N] reported; vector[N] weight; }
    parameters { real a, slope, usual; vector[12] local; vector[N] intake;
                 real<lower=0> spread, slip, sigma, between; }
    model {
      [a, slope, usual] ~ normal(0, 2);
      [spread, slip, sigma, between] ~ exponential(1);
      local ~ normal(a, between);
      intake ~ normal(usual, spread);
      for (k in 1:2) reported[k] ~ normal(intake, slip);
      weight ~ normal(local[town] + slope * intake, sigma);
    }"""
    weight = random.normal(random.normal(0, 0.15, 12)[town] + intake, 0.3)
    reported = random.normal(intake, 0.7, (2, 200))
    return code, {"N": 200, "town": town + 1, "reported": reported, "weight": weight}


def polls(random):
    """Support that reverts to a mean, seen on some days through polls with house effects."""
    support = np.zeros(200)
    for day in range(1, 200):
        support[day] = random.normal(0.95 * support[day - 1], 0.03)
    day, house = random.integers(0, 200, 120), random.integers(0, 6, 120)
    code = """
    functions {
      void reverts_lp(vector x, real centre, real phi, real step) {
        x[1] ~ normal(centre, step / sqrt(1 - phi ^ 2));
        tail(x, rows(x) - 1) - centre ~ normal(phi * (head(x, rows(x) - 1) - centre), step);
      }
    }
    data { int T, N; array[N] int day, house, yes; }
    parameters { real centre; real<lower=0, upper=1> phi; real<lower=0> step, lean;
                 vector[T] support; vector[6] bias; }
    model {
      centre ~ normal(0, 1);
      phi ~ beta(10, 1);
      [step, lean] ~ normal(0, 0.1);
      reverts_lp(support, centre, phi, step);
      bias ~ normal(0, lean);
      yes ~ binomial_logit(800, support[day] + bias[house]);
    }"""
    yes = random.binomial(800, 1 / (1 + np.exp(-support[day] - random.normal(0, 0.05, 6)[house])))
    return code, {"T": 200, "N": 120, "day": day + 1, "house": house + 1, "yes": yes}


def orchards(random):
    """Three nested levels with offsets and multipliers, and a Student likelihood."""
    farm, row = np.repeat(np.arange(8), 4), np.repeat(np.arange(32), 4)
    tree = np.repeat(np.arange(128), 3)
    means = random.normal(5, 1, 8)[farm] + random.normal(0, 0.1, 32)
    means = means[row] + random.normal(0, 0.8, 128)
    code = """
    data { array[32] int farm; array[128] int line; array[384] int tree; vector[384] crop; }
    parameters { real overall; array[4] real<lower=0> s;
                 vector<offset=overall, multiplier=s[1]>[8] by_farm;
                 vector<offset=by_farm[farm], multiplier=s[2]>[32] by_line; vector[128] by_tree; }
    model {
      overall ~ normal(0, 10);
      s ~ normal(0, 2);
      by_farm ~ normal(overall, s[1]);
      by_line ~ normal(by_farm[farm], s[2]);
      by_tree ~ normal(by_line[line], s[3]);
      crop ~ student_t(5, by_tree[tree], s[4]);
    }"""
    crop = means[tree] + 0.5 * random.standard_t(5, 384)
    return code, {"farm": farm + 1, "line": row + 1, "tree": tree + 1, "crop": crop}


def essays(random):
    """Ordered marks, with essays crossed with markers whose severities sum to zero."""
    essay, marker = np.repeat(np.arange(120), 4), random.integers(0, 10, 480)
    merit = random.normal(0, 1.5, 120)[essay] + random.normal(0, 0.15, 10)[marker]
    code = """
    data { int N; array[N] int essay, marker, mark; }
    parameters { ordered[4] cuts; real<lower=0> range, variety;
                 vector[120] merit; sum_to_zero_vector[10] severity; }
    model {
      cuts ~ normal(0, 5);
      [range, variety] ~ normal(0, 2);
      merit ~ normal(0, range);
      target += -9 * log(variety) - 0.5 * sum(square(severity / variety));
      mark ~ ordered_logistic(merit[essay] - severity[marker], cuts);
    }"""
    mark = np.digitize(random.logistic(merit), [-2.5, -0.8, 0.8, 2.5]) + 1
    return code, {"N": 480, "essay": essay + 1, "marker": marker + 1, "mark": mark}


def births(random):
    """A Gaussian process in a basis of sines, whose weights have a spectral density."""
    time = np.linspace(-1, 1, 250)
    frequency = np.pi * np.arange(1, 31) / 3
    code = """
    data { int N, M; matrix[N, M] basis; vector[M] frequency; array[N] int count; }
    parameters { real a; real<lower=0> reach, height; vector[M] z; }
    model {
      vector[M] weight = height * sqrt(sqrt(2 * pi()) * reach)
                         * exp(-0.25 * square(reach * frequency));
      a ~ normal(4, 2);
      reach ~ lognormal(-1, 0.7);
      height ~ normal(0, 1);
      z ~ std_normal();
      count ~ poisson(exp(a + basis * (weight .* z)));
    }"""
    basis = np.sin(frequency * (time[:, None] + 1.5)) / np.sqrt(1.5)
    count = random.poisson(np.exp(4.5 + 0.3 * np.sin(5 * time) + 0.2 * time))
    return code, {"N": 250, "M": 30, "basis": basis, "frequency": frequency, "count": count}


MODELS = clinics, shops, adverts, hatching, districts, diets, polls, orchards, essays, births

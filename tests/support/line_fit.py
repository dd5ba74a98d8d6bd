"""A small model with every kind of variable, for the tests of files and other tools."""

CODE = """
data { int N; vector[N] x; vector[N] y; }
transformed data { real shift = normal_rng(0, 1); }
parameters { vector[2] b; real<lower=0> sigma; }
transformed parameters { matrix[2, 3] M = b * [1, 2, 3]; }
model { b ~ normal(0, 5); sigma ~ exponential(1); y ~ normal(b[1] + b[2] * x, sigma); }
generated quantities {
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | b[1] + b[2] * x[n], sigma);
  array[N] real y_rep = normal_rng(b[1] + b[2] * x, sigma);
  tuple(int, real) t = (1234567890 + bernoulli_rng(0.5), shift);
}
"""
DATA = {"x": [-2, -1, 0, 1, 2, 3, 4, 5], "y": [-2.6, -1.4, 1.9, 2.4, 5.6, 6.3, 9.7, 10.1]}

data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0> sigma;
  real<lower=-sigma / max(y)> xi;
}
model {
  sigma ~ lognormal(0, 1);
  xi ~ normal(0, 0.3);
  target += -N * log(sigma) - (1 + 1 / xi) * sum(log1p(xi * y / sigma));
}

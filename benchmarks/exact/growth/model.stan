data {
  int N;
  vector[N] t, y;
}
parameters {
  real<lower=0> capacity, r, start;
}
model {
  capacity ~ lognormal(5, 2);
  r ~ lognormal(-1, 1);
  start ~ lognormal(0, 1);
  y ~ lognormal(log(capacity) - log1p((capacity / start - 1) * exp(-r * t)), 0.15);
}

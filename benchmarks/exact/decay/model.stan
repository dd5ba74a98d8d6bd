data {
  int N;
  vector[N] t, y;
}
parameters {
  vector[2] a;
  real<lower=0> slow, extra;
}
model {
  a ~ normal(4, 3);
  slow ~ lognormal(-1.5, 1);
  extra ~ lognormal(0, 1.5);
  y ~ normal(a[1] * exp(-slow * t) + a[2] * exp(-(slow + extra) * t), 0.25);
}

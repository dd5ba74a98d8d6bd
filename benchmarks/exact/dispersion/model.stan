data {
  int N;
  array[N] int y;
}
parameters {
  real<lower=0> mu, phi;
}
model {
  mu ~ lognormal(1, 2);
  phi ~ gamma(0.01, 0.01);
  y ~ neg_binomial_2(mu, phi);
}

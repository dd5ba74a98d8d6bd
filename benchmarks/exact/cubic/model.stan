data {
  int N;
  vector[N] y;
}
parameters {
  real x;
  real<lower=0> sigma;
}
model {
  x ~ normal(0, 2);
  sigma ~ lognormal(-1, 0.5);
  y ~ normal(x ^ 3 - 3 * x, sigma);
}

data {
  int N;
  array[N] int y;
}
parameters {
  real<lower=0> abundance;
  real<lower=0, upper=1> detection;
}
model {
  abundance ~ gamma(1.5, 0.01);
  detection ~ beta(1.5, 2);
  y ~ poisson(abundance * detection);
}

data {
  int T;
  vector[T] y;
}
parameters {
  real<lower=0> tau, sigma;
  vector[T] x;
}
model {
  tau ~ normal(0, 0.5);
  sigma ~ lognormal(0, 0.5);
  x[1] ~ normal(0, 3);
  x[2:T] ~ normal(x[1:(T - 1)], tau);
  y ~ normal(x, sigma);
}

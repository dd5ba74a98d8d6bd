data {
  int N;
  vector[N] y;
}
parameters {
  real position;
  real<lower=0> distance;
}
model {
  position ~ normal(0, 10);
  distance ~ lognormal(0, 1);
  y ~ cauchy(position, distance);
}

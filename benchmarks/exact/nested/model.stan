data {
  int B, C;
  array[B * C] int batch;
  vector[B * C] y;
  real sigma;
}
parameters {
  real mu;
  real<lower=0> sd_batch, sd_cask;
  vector[B] a;
  vector[B * C] b;
}
model {
  mu ~ normal(0, 5);
  sd_batch ~ exponential(1);
  sd_cask ~ exponential(1);
  a ~ normal(mu, sd_batch);
  b ~ normal(a[batch], sd_cask);
  y ~ normal(b, sigma);
}

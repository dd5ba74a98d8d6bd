data {
  int J;
  array[J] int y;
  vector[J] exposure;
}
parameters {
  real<lower=0> mu, cv;
  vector<lower=0>[J] rate;
}
model {
  mu ~ lognormal(1, 1);
  cv ~ normal(0, 0.5);
  rate ~ gamma(inv_square(cv), inv_square(cv) / mu);
  y ~ poisson(rate .* exposure);
}

data {
  int J;
  vector[J] y;
}
parameters {
  real<lower=0, upper=1> w;
  vector[J] beta;
}
model {
  w ~ beta(2, 4);
  for (j in 1:J)
    target += log_mix(w, normal_lpdf(beta[j] | 0, 3), normal_lpdf(beta[j] | 0, 0.1));
  y ~ normal(beta, 1);
}

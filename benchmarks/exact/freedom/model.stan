data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0> nu, sigma;
}
model {
  nu ~ gamma(2, 0.1);
  sigma ~ exponential(1);
  y ~ student_t(nu, 0, sigma);
}

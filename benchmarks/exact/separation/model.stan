data {
  int N;
  vector[N] x;
  array[N] int y;
}
parameters {
  real a, b;
}
model {
  a ~ normal(0, 5);
  b ~ student_t(7, 0, 5);
  y ~ bernoulli_logit(a + b * x);
}

data {
  int N;
  vector[N] x, y;
}
parameters {
  real centre, height;
}
model {
  centre ~ normal(40, 20);
  height ~ normal(0, 3);
  y ~ normal(height * exp(-0.5 * square((x - centre) / 3)), 0.5);
}

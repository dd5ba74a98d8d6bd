data {
  int N;
  vector[N] y;
}
parameters {
  real mu;
}
model {
  mu ~ student_t(4, 0, 0.6);
  y ~ student_t(4, mu, 1);
}

data {
  int N;
  vector[N] x, y;
}
parameters {
  vector[2] lambda;
  vector[N] score;
}
model {
  lambda[1] ~ normal(0.6, 1);
  lambda[2] ~ normal(0, 1);
  score ~ std_normal();
  x ~ normal(lambda[1] * score, 0.6);
  y ~ normal(lambda[2] * score, 0.6);
}

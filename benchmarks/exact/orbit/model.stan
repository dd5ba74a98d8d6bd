data {
  int N;
  vector[N] t, v;
}
parameters {
  real<lower=1.1, upper=8> period;
  real a, b;
}
model {
  vector[N] phase = 2 * pi() * t / period;
  target += -log(period);
  a ~ normal(0, 3);
  b ~ normal(0, 3);
  v ~ normal(a * sin(phase) + b * cos(phase), 1);
}

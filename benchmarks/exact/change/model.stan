data {
  int N;
  real T;
  vector[N] t;
}
parameters {
  real<lower=0, upper=T> when;
  real<lower=0> before, after;
}
model {
  before ~ gamma(2, 1);
  after ~ gamma(2, 1);
  for (n in 1:N)
    target += log(t[n] < when ? before : after);
  target += -before * when - after * (T - when);
}

"""Hierarchical models with simulated data that say little of each group: every one is a funnel."""

import numpy as np


def pupils(random):
    """Three nested levels of counts, in scalar loops."""
    school, room = np.repeat(np.arange(5), 3), np.repeat(np.arange(15), 4)
    rates = np.exp(1 + random.normal(0, 0.3, 5)[school] + random.normal(0, 0.2, 15))
    code = """
    data { array[15] int school; array[60] int room; array[60] int absences; }
    parameters { real town; real<lower=0> between; real<lower=0> within;
                 array[5] real by_school; array[15] real by_room; }
    model {
      target += normal_lpdf(town | 0, 2) + exponential_lpdf([between, within] | 2);
      for (s in 1:5) target += normal_lpdf(by_school[s] | town, between);
      for (r in 1:15) target += normal_lpdf(by_room[r] | by_school[school[r]], within);
      for (n in 1:60) target += poisson_log_lpmf(absences[n] | by_room[room[n]]);
    }"""
    return code, {"school": school + 1, "room": room + 1, "absences": random.poisson(rates[room])}


def judges(random):
    """Crossed effects on binomial counts."""
    judge, wine = np.indices((6, 12)).reshape(2, -1)
    odds = np.exp(random.normal(0, 0.2, 6)[judge] + random.normal(0, 0.6, 12)[wine])
    code = """
    data { array[72] int judge; array[72] int wine; array[72] int liked; }
    parameters { real base; vector<lower=0>[2] spread; vector[6] mood; vector[12] quality; }
    model {
      base ~ normal(0, 1.5);
      spread ~ student_t(4, 0, 1);
      mood ~ normal(0, spread[1]);
      quality ~ normal(0, spread[2]);
      liked ~ binomial_logit(4, base + mood[judge] + quality[wine]);
    }"""
    liked = random.binomial(4, odds / (1 + odds))
    return code, {"judge": judge + 1, "wine": wine + 1, "liked": liked}


def cafes(random):
    """Correlated intercepts and slopes, centred, in few groups."""
    cafe, late = np.repeat(np.arange(10), 6), np.tile([-0.5, 0.5], 30)
    lines = random.normal([3, -1], [0.6, 0.3], (10, 2))
    code = """
    data { array[60] int cafe; vector[60] late; vector[60] wait; }
    parameters { vector[2] usual; vector<lower=0>[2] spread; cholesky_factor_corr[2] L;
                 array[10] vector[2] line; real<lower=0> noise; }
    model {
      usual ~ normal([5, -1], 2);
      spread ~ exponential(1);
      L ~ lkj_corr_cholesky(2);
      noise ~ exponential(1);
      line ~ multi_normal_cholesky(usual, diag_pre_multiply(spread, L));
      for (n in 1:60) wait[n] ~ normal(line[cafe[n], 1] + line[cafe[n], 2] * late[n], noise);
    }"""
    wait = random.normal(lines[cafe, 0] + lines[cafe, 1] * late, 0.5)
    return code, {"cafe": cafe + 1, "late": late, "wait": wait}


def trials(random):
    """A meta-regression with Student effects."""
    dose, error = random.uniform(0, 2, 14), random.uniform(0.1, 0.6, 14)
    code = """
    data { vector[14] dose; vector[14] error; vector[14] estimate; }
    parameters { real a; real b; real<lower=0> tau; vector[14] effect; }
    model {
      [a, b] ~ std_normal();
      tau ~ normal(0, 0.5);
      effect ~ student_t(5, a + b * dose, tau);
      estimate ~ normal(effect, error);
    }"""
    estimate = random.normal(0.3 * dose + 0.1 * random.standard_t(5, 14), error)
    return code, {"dose": dose, "error": error, "estimate": estimate}


def ovens(random):
    """Means with an offset and a multiplier, and log-normal sds, in each group."""
    oven = np.repeat(np.arange(8), 7)
    heat = random.normal(random.normal(200, 2, 8)[oven], random.lognormal(1, 0.2, 8)[oven])
    code = """
    data { array[56] int oven; vector[56] heat; }
    parameters { real dial; real<lower=0> drift; real wobble; real<lower=0> variety;
                 vector<offset=dial, multiplier=drift>[8] level; vector<lower=0>[8] sd_of; }
    model {
      dial ~ normal(200, 20);
      drift ~ normal(0, 5);
      wobble ~ normal(1, 1);
      variety ~ normal(0, 0.5);
      level ~ normal(dial, drift);
      sd_of ~ lognormal(wobble, variety);
      heat ~ normal(level[oven], sd_of[oven]);
    }"""
    return code, {"oven": oven + 1, "heat": heat}


HIERARCHIES = {model.__name__: model for model in (pupils, judges, cafes, trials, ovens)}

"""Shapes that played no part in the design. One that is used to tune anything moves to `tuned`.

The literals in each generator are the parameters of its distribution.
"""

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from scipy import special

from benchmarks.shapes.batch import Batch, Columns, accept_candidates, count_candidates, label_codes, sample_codes


def make_trips(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate taxi trips. Test has more slow ones at rush hour, more long ones from airports, and fewer cash tips."""
    candidate_count = count_candidates(row_count)
    zone = sample_codes(rng, candidate_count, 1 / np.arange(3, 63))
    hour = rng.integers(24, size=candidate_count)
    payment = rng.choice(4, candidate_count, p=[0.6, 0.3, 0.07, 0.03])
    distance = rng.lognormal(0.7, 0.8, candidate_count).round(2)
    speed = rng.lognormal(2.5, 0.35, candidate_count)
    minutes = (60 * distance / speed).round(1) + 1
    fare = (3 + 2.5 * distance + 0.4 * minutes).round(1)
    tip_rate = rng.choice([0, 0.1, 0.2, 0.25], candidate_count, p=[0.35, 0.15, 0.35, 0.15])
    tip = (fare * tip_rate).round(2)

    morning_peak = np.exp(-np.square(hour - 8) / 4)
    evening_peak = np.exp(-np.square(hour - 17.5) / 6)
    slowness = special.expit(2 * (minutes / distance - 5.5))
    is_airport = zone % 9 == 2
    is_cash_tip = (payment == 1) & (tip > 0)
    log_ratio = 1.1 * (morning_peak + evening_peak) * slowness
    log_ratio += 0.9 * is_airport * np.tanh(distance / 4)
    log_ratio -= 0.8 * is_cash_tip
    accepted = accept_candidates(rng, log_ratio - 2.02, row_count, is_test)

    day = rng.integers(180, size=candidate_count)
    started = np.datetime64("2025-01-01", "s") + 3600 * (24 * day + hour)
    candidates = {"started": started, "distance": distance, "minutes": minutes, "fare": fare, "tip": tip}
    columns = {name: values[accepted] for name, values in candidates.items()}
    columns["zone"] = label_codes(zone[accepted])
    columns["payment"] = label_codes(payment[accepted])
    for index in range(7):
        columns[f"code{index}"] = label_codes(rng.geometric(1 / (2 + 6 * index), len(accepted)))
    for index in range(12):
        columns[f"count{index}"] = rng.poisson(1 + index, len(accepted))
    for index in range(24):
        columns[f"meter{index}"] = rng.normal(20, 5, len(accepted))
    return Batch(columns, log_ratio[accepted])


def make_patients(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate correlated, often null lab results. Test is selected by a risk score with a threshold for each site."""
    candidate_count = count_candidates(row_count)
    lab_count = 8
    site_count = 9
    parameter_rng = np.random.default_rng(23)
    lab_coefficients = parameter_rng.normal(0, 0.5, lab_count)
    site_offsets = parameter_rng.normal(0, 0.6, site_count)
    frailty = rng.standard_normal(candidate_count)
    site = rng.integers(site_count, size=candidate_count)
    age = (55 + 9 * frailty + rng.normal(0, 13, candidate_count)).clip(18, 99).round()
    labs = 0.6 * frailty + 0.8 * rng.standard_normal((lab_count, candidate_count))
    measured_shares = np.linspace(0.95, 0.4, lab_count)
    is_measured = rng.random((lab_count, candidate_count)) < measured_shares[:, None]

    measured_labs = labs * is_measured
    risk = lab_coefficients @ measured_labs + 0.4 * np.abs(measured_labs[0])
    risk += np.square(age - 50) / 900
    risk += 0.5 * is_measured[-1]
    referral_probability = special.expit(1.5 * (risk - 1.2 - site_offsets[site]))
    log_ratio = np.log(0.15 + 0.85 * referral_probability)
    accepted = accept_candidates(rng, log_ratio, row_count, is_test)

    columns: Columns = {}
    for index in range(lab_count):
        results = np.exp(labs[index, accepted] / 3 + index).round(2)
        columns[f"lab{index}"] = pa.array(results, mask=~is_measured[index, accepted])
    columns["age"] = age[accepted]
    columns["site"] = label_codes(site[accepted])
    for index in range(14):
        columns[f"sign{index}"] = (10 * frailty[accepted] + rng.normal(100, 15, len(accepted))).round(1)
    for index in range(20):
        columns[f"history{index}"] = rng.random(len(accepted)) < 0.02 * (index + 1)
    for index in range(6):
        columns[f"ward{index}"] = label_codes(rng.integers(4 + 7 * index, size=len(accepted)))
    return Batch(columns, log_ratio[accepted])


def make_accounts(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate subscriptions. The shares of 400 cities drift, and test has more new accounts and fewer idle ones."""
    candidate_count = count_candidates(row_count)
    city = sample_codes(rng, candidate_count, 1 / np.arange(5, 405))
    plan = rng.choice(5, candidate_count, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    tenure = rng.integers(1, 1500, candidate_count)
    seats = rng.geometric(1 / (2 + 4 * plan))
    logins = rng.poisson(seats * rng.gamma(0.8, 6, candidate_count))

    city_effects = np.random.default_rng(29).uniform(-0.8, 0, 400)
    plan_effects = np.array([0, 1.2, 0.3, 1.0, 0])
    recency = np.exp(-tenure / 300)
    idleness = np.exp(-logins / seats)
    log_ratio = city_effects[city] + plan_effects[plan] * recency - 0.9 * idleness
    accepted = accept_candidates(rng, log_ratio - 1.2, row_count, is_test)

    candidates = {"tenure": tenure, "seats": seats, "logins": logins}
    columns = {name: values[accepted] for name, values in candidates.items()}
    columns["city"] = label_codes(city[accepted])
    columns["plan"] = label_codes(plan[accepted])
    for index in range(20):
        has_spent = rng.random(len(accepted)) < 0.3
        amounts = rng.lognormal(3, 1.2, len(accepted)).round(2)
        columns[f"spend{index}"] = np.where(has_spent, amounts, 0)
        columns[f"uses{index}"] = rng.negative_binomial(1, 1 / (2 + 3 * index), len(accepted))
    for index in range(5):
        columns[f"source{index}"] = label_codes(rng.zipf(1.7, len(accepted)) % (10 + 200 * index))
    return Batch(columns, log_ratio[accepted])

"""Shapes that were used to design the classifier or to tune its speed.

The literals in each generator are the parameters of its distribution.
"""

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from scipy import special, stats

from benchmarks.shapes.batch import (
    Batch,
    Columns,
    accept_candidates,
    count_candidates,
    label_codes,
    name_columns,
    sample_codes,
    sample_shifted_codes,
)


def make_mixed(rng: Generator, row_count: int, is_test: bool, numeric_count: int = 40) -> Batch:
    """Generate numbers and ten text columns, with drift in a mean, a variance, a correlation and level shares."""
    shift = 0.3
    scale = 1.2
    correlation = 0.4
    residual_scale = np.sqrt(1 - correlation**2)
    kind_log_ratio = np.log([6, 5, 4, 3, 2])
    numbers = rng.standard_normal((numeric_count, row_count))
    if is_test:
        numbers[0] += shift
        numbers[1] *= scale
        numbers[3] = correlation * numbers[2] + residual_scale * numbers[3]
    kind = sample_shifted_codes(rng, row_count, np.ones(5), kind_log_ratio, is_test)

    train_residuals = numbers[[0, 1, 3]]
    test_residuals = [numbers[0] - shift, numbers[1] / scale, (numbers[3] - correlation * numbers[2]) / residual_scale]
    train_distance = np.square(train_residuals).sum(axis=0)
    test_distance = np.square(test_residuals).sum(axis=0)
    log_ratio = kind_log_ratio[kind] + (train_distance - test_distance) / 2

    numbers[::4] = np.exp(numbers[::4])
    stable_codes = [rng.integers(count, size=row_count) for count in (3, 8, 12, 20, 30, 50, 100, 500, 5000)]
    return Batch(name_columns(numbers, [kind, *stable_codes]), log_ratio)


def make_wide(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate the mixed shape with 2,000 columns."""
    return make_mixed(rng, row_count, is_test, numeric_count=1990)


def make_faint(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate ten each of amounts, counts, mostly null readings, flags and text, all with slight drift."""
    columns: Columns = {}
    log_ratio = np.zeros(row_count)
    for index in range(10):
        step = 0.08 if index % 2 == 0 else -0.08
        shift = step if is_test else 0.0
        amount = rng.normal(shift, size=row_count)
        count = rng.poisson(np.exp(shift), row_count)
        has_reading = sample_shifted_codes(rng, row_count, np.array([4, 1]), np.array([0, 2 * step]), is_test)
        flag = sample_shifted_codes(rng, row_count, np.array([9, 1]), np.array([0, 3 * step]), is_test)
        levels = np.arange(4 + 3 * index)
        level_log_ratio = 1.5 * step * np.cos(levels)
        level = sample_shifted_codes(rng, row_count, 1 / (levels + 1), level_log_ratio, is_test)
        log_ratio += step * (amount + count + 2 * has_reading + 3 * flag) + level_log_ratio[level]
        columns[f"amount{index}"] = np.exp(4 + 1.5 * amount).round(2)
        columns[f"count{index}"] = count
        columns[f"reading{index}"] = pa.array(rng.exponential(size=row_count), mask=has_reading == 0)
        columns[f"flag{index}"] = flag == 1
        columns[f"kind{index}"] = label_codes(level)
    return Batch(columns, log_ratio)


def make_nonlinear(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate strong drift in a checkerboard, a ring, and a band whose centre depends on a text column."""
    candidate_count = count_candidates(row_count)
    numbers = rng.standard_normal((5, candidate_count))
    region = rng.integers(8, size=candidate_count)
    checkerboard = 1.5 * np.sin(2.5 * numbers[0]) * np.sin(2.5 * numbers[1])
    is_in_ring = np.abs(np.hypot(numbers[2], numbers[3]) - 1.2) < 0.3
    is_in_band = np.abs(numbers[4] - np.cos(region)) < 0.5
    log_ratio = checkerboard + 1.5 * is_in_ring + 1.5 * is_in_band
    accepted = accept_candidates(rng, log_ratio - 4.5, row_count, is_test)

    stable_numbers = rng.standard_normal((40, len(accepted)))
    stable_codes = [rng.integers(count, size=len(accepted)) for count in (2, 6, 25, 200)]
    columns = name_columns([*numbers[:, accepted], *stable_numbers], [region[accepted], *stable_codes])
    return Batch(columns, log_ratio[accepted])


def make_events(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate a log of dates, small integers, floats and text, with drift in the weekday and two columns."""
    day_count = 728
    is_weekend = np.arange(day_count) % 7 >= 5
    day_log_ratio = 0.7 * is_weekend
    day = sample_shifted_codes(rng, row_count, np.ones(day_count), day_log_ratio, is_test)
    browser_log_ratio = 0.5 * np.sin(np.arange(40))
    browser = sample_shifted_codes(rng, row_count, 1 / np.arange(1, 41), browser_log_ratio, is_test)
    test_latency_scale = 1.3
    latency = rng.gamma(2, test_latency_scale if is_test else 1, row_count)
    log_ratio = day_log_ratio[day] + browser_log_ratio[browser]
    log_ratio += stats.gamma.logpdf(latency, 2, scale=test_latency_scale)
    log_ratio -= stats.gamma.logpdf(latency, 2)

    columns = {"day": np.datetime64("2022-01-03") + day, "browser": label_codes(browser), "latency": latency}
    for index in range(22):
        columns[f"count{index}"] = rng.geometric(1 / (2 + index), row_count).astype("int32")
    for index in range(15):
        columns[f"share{index}"] = rng.random(row_count, dtype="float32")
    for index in range(10):
        columns[f"page{index}"] = label_codes(rng.geometric(1 / (3 + 10 * index), row_count), "/shop/page/")
    return Batch(columns, log_ratio)


def make_clusters(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate a mixture of six latent clusters over twelve numbers and two text columns, whose weights drift."""
    parameter_rng = np.random.default_rng(7)
    centres = parameter_rng.normal(0, 0.8, (6, 12))
    level_shares_by_column = parameter_rng.dirichlet(np.ones(10), (2, 6))
    cluster_log_ratio = np.array([1.2, -1.0, 0.0, 0.6, -0.5, 0.2])
    cluster = sample_shifted_codes(rng, row_count, np.ones(6), cluster_log_ratio, is_test)
    numbers = centres[cluster] + rng.standard_normal((row_count, 12))

    codes = []
    text_log_likelihood = np.zeros((row_count, len(centres)))
    for level_shares in level_shares_by_column:
        cumulative_shares = level_shares.cumsum(axis=1)[cluster, :-1]
        code = (cumulative_shares < rng.random((row_count, 1))).sum(axis=1)
        text_log_likelihood += np.log(level_shares.T)[code]
        codes.append(code)
    log_likelihood = numbers @ centres.T - np.square(centres).sum(axis=1) / 2 + text_log_likelihood
    test_log_density = special.logsumexp(log_likelihood + cluster_log_ratio, axis=1)
    train_log_density = special.logsumexp(log_likelihood, axis=1)

    stable_numbers = rng.exponential(size=(36, row_count))
    columns = name_columns([*np.exp(numbers.T[:6]), *numbers.T[6:], *stable_numbers], codes)
    return Batch(columns, test_log_density - train_log_density)


def make_policy(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate loan applications, of which test keeps those that pass ratios, thresholds and seasonal rules."""
    candidate_count = count_candidates(row_count)
    income = np.exp(rng.normal(10.5, 0.6, candidate_count)).round()
    age = rng.integers(18, 80, candidate_count)
    loan = (income * np.exp(rng.normal(-1, 0.7, candidate_count))).round(-2)
    late = rng.poisson(0.8, candidate_count)
    day = rng.integers(365, size=candidate_count)
    branch = rng.integers(25, size=candidate_count)
    is_unrated = rng.random(candidate_count) < 0.25
    rating = np.where(is_unrated, np.nan, rng.beta(5, 2, candidate_count))
    is_unaffordable = loan / income > 0.3 + age / 150
    has_poor_history = (late > 1) & ~(rating > 0.75)
    is_too_young = (branch % 4 == 0) & (age < 35)
    season = 1 + np.sin(2 * np.pi * (day / 365 + branch / 25))
    log_ratio = -1.6 * is_unaffordable - 1.2 * has_poor_history - 0.8 * is_too_young - 0.5 * season
    accepted = accept_candidates(rng, log_ratio, row_count, is_test)

    candidates = {"income": income, "age": age, "loan": loan, "late": late, "day": day, "rating": rating}
    columns = {name: pa.array(values[accepted], from_pandas=True) for name, values in candidates.items()}
    columns["branch"] = label_codes(branch[accepted])
    for index in range(43):
        columns[f"n{index}"] = rng.gamma(1 + index % 5, size=len(accepted))
    return Batch(columns, log_ratio[accepted])


def make_sensors(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate fifty noisy readings of five latent factors, with drift in a mean, a variance and a covariance."""
    sensor_count = 50
    loadings = np.random.default_rng(11).normal(0, 0.5, (5, sensor_count))
    noise_covariance = np.eye(sensor_count)
    test_factor_covariance = np.diag([1, 1.8, 1, 1, 1])
    test_factor_covariance[2, 3] = 0.5
    test_factor_covariance[3, 2] = 0.5
    test_mean = np.array([0.4, 0, 0, 0, 0]) @ loadings
    train = stats.multivariate_normal(np.zeros(sensor_count), loadings.T @ np.eye(5) @ loadings + noise_covariance)
    test = stats.multivariate_normal(test_mean, loadings.T @ test_factor_covariance @ loadings + noise_covariance)

    distribution = test if is_test else train
    readings = distribution.rvs(row_count, rng)
    columns = {f"s{index}": values for index, values in enumerate(readings.T)}
    return Batch(columns, test.logpdf(readings) - train.logpdf(readings))


def make_orders(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate orders, with drift in price by department, in evenings by region, and in discounts by basket size."""
    candidate_count = count_candidates(row_count)
    department = sample_codes(rng, candidate_count, 1 / np.arange(2, 22))
    region = rng.integers(12, size=candidate_count)
    hour = rng.integers(24, size=candidate_count)
    items = rng.geometric(0.3, candidate_count)
    price_score = rng.standard_normal(candidate_count)
    discount = rng.choice([0, 5, 10, 20], candidate_count, p=[0.7, 0.15, 0.1, 0.05])
    price_effect = 0.6 * np.tanh(price_score) * np.cos(3.0 * department)
    is_regional_evening = (hour >= 18) & (region % 3 == 0)
    is_bulk_discount = (discount > 0) & (items >= 4)
    log_ratio = price_effect + 0.7 * is_regional_evening + 0.9 * is_bulk_discount
    accepted = accept_candidates(rng, log_ratio - 2.2, row_count, is_test)

    price = np.exp(2 + department % 4 / 2 + 0.6 * price_score).round(2)
    day = rng.integers(365, size=candidate_count)
    placed = np.datetime64("2024-01-01", "s") + 3600 * (24 * day + hour)
    candidates = {"price": price, "items": items, "discount": discount, "total": price * items, "placed": placed}
    columns = {name: values[accepted] for name, values in candidates.items()}
    columns["department"] = label_codes(department[accepted])
    columns["region"] = label_codes(region[accepted])
    for index in range(8):
        columns[f"tag{index}"] = label_codes(rng.integers(3 + 5 * index, size=len(accepted)))
    for index in range(35):
        columns[f"history{index}"] = rng.lognormal(index % 4, 1, len(accepted)).round(2)
    return Batch(columns, log_ratio[accepted])


def make_rules(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate drift from a decision tree of depth five over six numbers and two text columns."""
    candidate_count = count_candidates(row_count)
    level_count = 12
    parameter_rng = np.random.default_rng(3)
    numbers = rng.standard_normal((6, candidate_count))
    codes = rng.integers(level_count, size=(2, candidate_count))

    def evaluate_tree(depth: int) -> np.ndarray | float:
        """Sample a tree of `depth` levels, and return each candidate's leaf value."""
        if depth == 0:
            return -parameter_rng.uniform(0, 2)
        index = parameter_rng.integers(len(numbers) + len(codes))
        if index < len(numbers):
            is_left = numbers[index] < parameter_rng.normal(0, 0.6)
        else:
            is_left_level = parameter_rng.random(level_count) < 0.5
            is_left = is_left_level[codes[index - len(numbers)]]
        return np.where(is_left, evaluate_tree(depth - 1), evaluate_tree(depth - 1))

    log_ratio = np.asarray(evaluate_tree(5))
    accepted = accept_candidates(rng, log_ratio, row_count, is_test)
    stable_numbers = rng.standard_normal((42, len(accepted)))
    columns = name_columns([*numbers[:, accepted], *stable_numbers], codes[:, accepted])
    return Batch(columns, log_ratio[accepted])


def make_many_levels(rng: Generator, row_count: int, is_test: bool) -> Batch:
    """Generate twelve text columns of up to 100,000 levels. Single levels drift in one, and the tail in another."""
    columns: Columns = {}
    log_ratio = np.zeros(row_count)
    for index, level_count in enumerate([1000, 100_000, 5000, 20_000] * 3):
        rank = np.arange(level_count)
        if index == 0:
            level_log_ratio = 0.5 * np.sin(rank**2.0)
        elif index == 1:
            level_log_ratio = np.where(rank >= 1000, 0.6, 0)
        else:
            level_log_ratio = np.zeros(level_count)
        codes = sample_shifted_codes(rng, row_count, 1 / (rank + 10), level_log_ratio, is_test)
        log_ratio += level_log_ratio[codes]
        # The labels are the same on both sides, and independent of a level's frequency.
        shuffled_codes = np.random.default_rng(index).permutation(level_count)
        columns[f"c{index}"] = label_codes(shuffled_codes[codes], "catalogue item ")
    return Batch(columns, log_ratio)

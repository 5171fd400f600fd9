"""Simulated A/B tests: false winners under drift, the lift's interval, stops on revenue, and arm features.

    python benchmarks/ab_tests.py drift|revenue|features [--tests 300] [--first-seed 0]

A test has 14 days of 2,000 visitors. The bandit splits each day's traffic, and learns from its totals.
"""

import argparse
import time
import warnings

import numpy as np
from scipy.special import expit

from skbayes import ThompsonBandit

DAYS, VISITORS, ARMS = np.arange(14), 2000, [0, 1]
RATES = {
    "flat": np.full(14, 0.045),
    "rising": np.linspace(0.03, 0.06, 14),
    "weekly": 0.045 + 0.015 * np.sin(2 * np.pi * DAYS / 7),
}
ORDERS = {"more": ([0.03, 0.033], [100, 100]), "larger": ([0.03, 0.03], [100, 110])}  # rates and sizes


def split_traffic(bandit):
    return np.bincount(bandit.select(size=VISITORS), minlength=len(ARMS))


def conversion_test(seed, rates, lift, use_period):
    """Return the last day's P(best), whether the interval holds the lift, and whether there is a warning."""
    rng, bandit = np.random.default_rng([seed, 1]), ThompsonBandit(ARMS, random_state=seed)
    for day, rate in enumerate(rates):
        visitors = split_traffic(bandit)
        converted = rng.binomial(visitors, [rate, rate * (1 + lift)]) / np.maximum(visitors, 1)
        bandit.partial_fit(None, ARMS, converted, visitors, period=day if use_period else None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = bandit.lift(0)
    return table["P(better)"][0], table["lower"][0] < lift < table["upper"][0], len(caught) > 0


def drift(seeds):
    """A winner is an arm with P(best) over 0.95 on the last day; with a lift, only the better arm counts."""
    for lift in 0, 0.2:
        for use_period in False, True:
            for name, rates in RATES.items():
                tests = [conversion_test(seed, rates, lift, use_period) for seed in seeds]
                better, covered, warned = np.transpose(tests)
                winners = (better > 0.95) | ((better < 0.05) & (lift == 0))
                print(
                    f"lift {lift:3.0%}  {name:7} period={use_period!s:6} winner {winners.mean():6.1%}  "
                    f"interval holds {covered.mean():6.1%}  warned {warned.mean():6.1%}  "
                    f"winner without a warning {np.mean(winners & (warned == 0)):6.1%}",
                    flush=True,
                )


def revenue_test(seed, likelihood, order_rates, sizes, thresholds, n_days):
    """Return whether day 14's interval holds the lift, and each threshold's day of stopping and pick."""
    rng = np.random.default_rng([seed, 1])
    bandit, stops = ThompsonBandit(ARMS, likelihood=likelihood, random_state=seed), {}
    for day in range(1, n_days + 1):
        visitors = split_traffic(bandit)
        orders = rng.binomial(visitors, order_rates)
        buyers = np.repeat(ARMS, orders)
        amounts = sizes[buyers] * rng.lognormal(-(1.2**2) / 2, 1.2, len(buyers))
        weights = np.r_[visitors - orders, np.ones(len(buyers))]
        bandit.partial_fit(None, np.r_[ARMS, buyers], np.r_[0, 0, amounts], weights)
        for threshold in sorted(set(thresholds) - set(stops), reverse=True):
            if not bandit.should_stop(threshold):
                break
            stops[threshold] = day, bandit.predict()[0] == 0
        if day == len(DAYS):
            table = bandit.lift(0)
    return table["lower"][0] < 0.1 < table["upper"][0], [stops.get(t, (np.inf, False)) for t in thresholds]


def revenue(seeds, n_days, likelihoods, worlds):
    """3% order 100 on average, so a visitor brings 3. The better arm has 10% more orders, or larger ones."""
    thresholds = [0.003, 0.01, 0.03, 0.1]
    for world in worlds:
        order_rates, sizes = ORDERS[world]
        for likelihood in likelihoods:
            with warnings.catch_warnings(action="ignore" if likelihood == "gaussian" else "default"):
                tests = [
                    revenue_test(seed, likelihood, order_rates, np.array(sizes), thresholds, n_days)
                    for seed in seeds
                ]
            print(f"{world} orders, {likelihood}: interval holds {np.mean([held for held, _ in tests]):.1%}")
            for threshold, (days, wrong) in zip(
                thresholds, np.transpose([s for _, s in tests], (1, 2, 0)), strict=True
            ):
                cells = [
                    f"by day {last}: {np.sum(days <= last):4} stops, {wrong[days <= last].sum():3.0f} wrong"
                    for last in sorted({len(DAYS), n_days})
                ]
                print(f"  threshold {threshold:<6}{'   '.join(cells)}", flush=True)


def regret(bandit, rates, rng, group, batch_size, n_rounds=20_000):
    """Each decision serves ``group`` visitors, since a draw of 1,000 arms for each one takes long."""
    lost = 0.0
    for _ in range(n_rounds // batch_size):
        arms = bandit.select(size=batch_size // group)
        bandit.partial_fit(None, arms, rng.binomial(group, rates[arms]) / group, group)
        lost += group * np.sum(rates.max() - rates[arms])
    return lost


def features(seeds, group, batch_size):
    """1,000 arms with rates around 5%, whose log odds follow five features and a small part of their own."""
    results = {"no features": [], "features": [], "useless features": []}
    for seed in seeds:
        rng = np.random.default_rng([seed, 1])
        useful, useless = rng.normal(size=(2, 1000, 5))
        rates = expit(-3 + useful @ rng.normal(0, 0.3, 5) + rng.normal(0, 0.1, 1000))
        for name, table in zip(
            results, [None, dict(enumerate(useful)), dict(enumerate(useless))], strict=True
        ):
            start = time.process_time()
            lost = regret(
                ThompsonBandit(range(1000), arm_features=table, random_state=seed),
                rates,
                rng,
                group,
                batch_size,
            )
            results[name].append((lost, time.process_time() - start))
    baseline = np.mean(results["no features"], axis=0)[0]
    for name, runs in results.items():
        lost, seconds = np.transpose(runs)
        error = lost.std(ddof=1) / np.sqrt(len(lost))
        print(
            f"{name:17}regret {lost.mean():6.0f} +- {error:3.0f}  "
            f"ratio {lost.mean() / baseline:.3f}  {seconds.mean():.2f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["drift", "revenue", "features"])
    parser.add_argument("--tests", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--days", type=int, default=14, help="for revenue: also count stops until this day")
    parser.add_argument("--likelihoods", nargs="+", default=["gaussian", "revenue"], help="for revenue")
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS), help="for revenue")
    parser.add_argument("--batch", type=int, default=1000, help="for features: the visitors between updates")
    parser.add_argument("--group", type=int, default=20, help="for features: the visitors of one decision")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.tests)
    if args.figure == "revenue":
        revenue(seeds, max(args.days, len(DAYS)), args.likelihoods, args.orders)
    elif args.figure == "features":
        features(seeds, args.group, args.batch)
    else:
        drift(seeds)

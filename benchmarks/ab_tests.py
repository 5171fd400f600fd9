"""Simulated A/B tests: winners and intervals under drift, stops on revenue, arm features, and a wide context.

    python benchmarks/ab_tests.py identical|power|drift|segments|revenue|features|levels [--tests 300]

A test has 2,000 visitors a day. Unless the split is even, the bandit splits each day's traffic.
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from scipy.special import expit

from skbayes import ThompsonBandit

DAYS, VISITORS, ARMS = np.arange(14), 2000, [0, 1]
RATES = {  # by day, for a test of n days
    "flat": lambda n: np.full(n, 0.045),
    "rising": lambda n: np.linspace(0.03, 0.06, n),
    "weekly": lambda n: 0.045 + 0.015 * np.sin(2 * np.pi * np.arange(n) / 7),
}
ORDERS = {"more": ([0.03, 0.033], [100, 100]), "larger": ([0.03, 0.03], [100, 110])}  # rates and sizes


def split_traffic(bandit):
    return np.bincount(bandit.select(size=VISITORS), minlength=len(ARMS))


def run_days(
    seed, rates, gains, likelihood="bernoulli", even=False, period=False, form="totals", min_share=0.0
):
    """Yield the bandit after each day. Arm k converts ``gains[k]`` times the day's rate."""
    rng, arms = np.random.default_rng([seed, 1]), np.arange(len(gains))
    bandit = ThompsonBandit(arms, likelihood=likelihood, min_share=min_share, random_state=seed)
    for day, rate in enumerate(rates):
        shown = rng.integers(len(arms), size=VISITORS) if even else bandit.select(size=VISITORS)
        rewards = (rng.random(VISITORS) < rate * np.take(gains, shown)) * 1.0
        if likelihood == "revenue":
            rewards *= rng.lognormal(3.5, 1.2, VISITORS)
        label = day if period else None
        if form == "totals" and likelihood == "bernoulli":
            visitors = np.bincount(shown, minlength=len(arms))
            means = np.bincount(shown, rewards, len(arms)) / np.maximum(visitors, 1)
            bandit.partial_fit(None, arms, means, visitors, period=label)
        else:
            bandit.partial_fit(None, shown, rewards, period=label)
        yield bandit


def first_winner(days):
    """Return the day on which a winner is first named, and that arm."""
    verdicts = ((day, bandit.winner()) for day, bandit in enumerate(days, 1))
    return next(((day, arm) for day, arm in verdicts if arm is not None), (np.inf, -1))


def identical(seeds, form, likelihoods):
    """How often ``winner``, asked daily for 30 days, names one of several identical arms."""
    for likelihood in likelihoods:
        for n_arms in 2, 5:
            for even in False, True:
                cells = []
                for name, rates in RATES.items():
                    tests = (run_days(s, rates(30), [1] * n_arms, likelihood, even, form=form) for s in seeds)
                    cells.append(f"{name} {np.mean([first_winner(days)[1] >= 0 for days in tests]):5.1%}")
                print(f"{likelihood:10}{n_arms} arms  {'even' if even else 'bandit':7}", *cells, flush=True)


def power(seeds, form):
    """How often, and how soon, a lift of 20% is named within 30 days."""
    for split, min_share in ("even", 0), ("bandit", 0.2), ("bandit", 0):
        for name, rates in RATES.items():
            plan = {"even": split == "even", "form": form, "min_share": min_share}
            days, arms = np.transpose([first_winner(run_days(s, rates(30), [1, 1.2], **plan)) for s in seeds])
            print(
                f"{split:7}min_share={min_share:<4}{name:7} named {np.mean(arms == 1):6.1%}  "
                f"wrong {np.mean(arms == 0):5.1%}  median {np.median(days):g} days",
                flush=True,
            )


def segments(seeds):
    """Identical arms under a rising rate for 30 days. A fifth of the visitors convert four times as often."""
    for min_share in 0, 0.2:
        named, held = [], []
        for seed in seeds:
            rng, winner = np.random.default_rng([seed, 1]), None
            bandit = ThompsonBandit(ARMS, min_share=min_share, random_state=seed)
            for rate in RATES["rising"](30):
                X = (rng.random((VISITORS, 1)) < 0.2) * 1.0
                bandit.partial_fit(
                    X, bandit.select(X), rng.random(VISITORS) < rate * (0.625 + 1.875 * X[:, 0])
                )
                winner = bandit.winner() if winner is None else winner
            table = bandit.lift(0)
            named.append(winner is not None)
            held.append(table["lower"][0] < 0 < table["upper"][0])
        print(
            f"min_share={min_share:<4}winner {np.mean(named):5.1%}  interval holds {np.mean(held):5.1%}",
            flush=True,
        )


def drift(seeds, form, n_days):
    """At the end: how often P(best) is over 0.95 (with a lift, for the better arm) and the interval holds."""
    for lift in 0, 0.2:
        for period in False, True:
            for name, rates in RATES.items():
                tests = (run_days(s, rates(n_days), [1, 1 + lift], period=period, form=form) for s in seeds)
                tables = [list(days)[-1].lift(0) for days in tests]
                better = np.array([table["P(better)"][0] for table in tables])
                holds = np.mean([table["lower"][0] < lift < table["upper"][0] for table in tables])
                sure = np.mean((better > 0.95) | ((better < 0.05) & (lift == 0)))
                print(
                    f"lift {lift:3.0%}  {name:7} period={period!s:6} P(best) > 0.95 {sure:6.1%}  "
                    f"interval holds {holds:6.1%}",
                    flush=True,
                )


def levels(n_levels=1000, n_rows=5000):
    """The time and the memory of a day's update, with one column of many levels as the context."""
    for period in False, True:
        rng, bandit, seconds = np.random.default_rng(0), ThompsonBandit(ARMS), []
        shops, effects = np.array([f"shop {i}" for i in range(n_levels)]), rng.normal(0, 0.3, n_levels)
        tracemalloc.start()
        for day in range(5):
            codes, arms = rng.permutation(n_rows) % n_levels, rng.integers(2, size=n_rows)
            rewards, start = rng.random(n_rows) < expit(effects[codes] - 3), time.process_time()
            bandit.partial_fit(shops[codes, None], arms, rewards, period=day if period else None)
            seconds.append(time.process_time() - start)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"period={period!s:6} first {seconds[0]:.2f} s  later {np.mean(seconds[1:]):.2f} s  {peak:.0f} MB"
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
    parser.add_argument(
        "figure", choices=["identical", "power", "drift", "segments", "revenue", "features", "levels"]
    )
    parser.add_argument("--form", choices=["totals", "rows"], default="totals", help="of a day's conversions")
    parser.add_argument("--tests", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--days", type=int, default=14, help="for drift and revenue: the length of a test")
    parser.add_argument("--likelihoods", nargs="+", help="for identical and revenue")
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS), help="for revenue")
    parser.add_argument("--batch", type=int, default=1000, help="for features: the visitors between updates")
    parser.add_argument("--group", type=int, default=20, help="for features: the visitors of one decision")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.tests)
    if args.figure == "revenue":
        revenue(seeds, max(args.days, len(DAYS)), args.likelihoods or ["gaussian", "revenue"], args.orders)
    elif args.figure == "features":
        features(seeds, args.group, args.batch)
    elif args.figure == "identical":
        identical(seeds, args.form, args.likelihoods or ["bernoulli", "revenue"])
    elif args.figure == "segments":
        segments(seeds)
    elif args.figure == "levels":
        levels()
    elif args.figure == "drift":
        drift(seeds, args.form, args.days)
    else:
        power(seeds, args.form)

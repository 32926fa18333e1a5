"""Time and peak memory of every public call and command, beside the fastest peer where one exists.

Each call runs on six kinds of study at each size. One that would take longer than `--seconds`,
judged by its growth so far, is skipped. Every figure goes to benchmarks/results/calls.csv.
"""

import argparse
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

import nnmatch
from benchmarks import peers
from benchmarks.studies import KINDS, MARGINS, Study
from benchmarks.timing import measure

RESULTS = Path(__file__).parent / "results" / "calls.csv"
MEMORY_LIMIT = 16 * 10**9
AS_IN_R = {
    "n_matches": 1,
    "metric": "mahalanobis",
    "outcome_model": "matched-linear",
    "variance": "abadie-imbens",
}
SETS = {
    "greedy": {"replace": False, "metric": "logit"},
    "optimal": {"method": "optimal", "metric": "mahalanobis"},
    "full": {"method": "full", "metric": "propensity"},
    "subclass": {"method": "subclass"},
    "coarsened": {"method": "coarsened", "covariates": ["x0", "x1", "x2"]},
}
QUARTILES = [0.25, 0.5, 0.75]


def weighting(scheme, **options):
    """Without an outcome model, as the peers run."""
    return lambda s: lambda: s.weigh(scheme, **options).estimate_effect("y", outcome_model=None)


def in_sets(name):
    """The ATT without an outcome model, as the peers run."""
    return lambda s: partial(s.estimate, estimand="ATT", outcome_model=None, **SETS[name])


def survival(design, **options):
    curves = design.survival(time="time", event="event", **options)
    return curves.risk(at=1), curves.restricted_mean(at=1), curves.hazard_ratio()


def adapted(kind, learner, labels=lambda y: y):
    def prepare(study):
        source, y, target = study.shift
        return partial(kind(learner).fit, source, labels(y), X_target=target)

    return prepare


# Each entry prepares a study, and returns the call to time.
CALLS = {
    "match": lambda s: s.match,
    "match, M = 4": lambda s: partial(s.match, n_matches=4, metric="standardized"),
    "estimate_effect": lambda s: s.estimate,
    "estimate_effect, as in R": lambda s: partial(s.estimate, **AS_IN_R),
    **{
        f"weight, {name}": weighting(name) for name in ("ipw", "overlap", "entropy", "cbps", "deep")
    },
    "weight, ipw, unchecked": weighting("ipw", check_overlap=False),
    **{f"effect, {name}": in_sets(name) for name in SETS},
    "match, greedy": lambda s: partial(s.match, replace=False, estimand="ATT"),
    "match, optimal": lambda s: partial(s.match, method="optimal", estimand="ATT"),
    "match, full": lambda s: partial(s.match, method="full"),
    "matched_data": lambda s: s.match().matched_data,
    "three arms": lambda s: partial(s.estimate, treatment="arm", reference=0, estimand="ATE"),
    "three arms, ipw, linear": lambda s: partial(
        s.estimate,
        treatment="arm",
        reference=0,
        estimand="ATE",
        exact=None,
        scheme="ipw",
        outcome_model="linear",
    ),
    "three outcomes": lambda s: partial(s.estimate, outcome=["y", "time", "count"]),
    "rates": lambda s: partial(s.estimate, outcome="count", person_time="time", scale="ratio"),
    "impute": lambda s: partial(s.estimate, s.with_gaps, missing="impute"),
    "impute, ipw": lambda s: partial(
        s.estimate, s.with_gaps, missing="impute", exact=None, scheme="ipw", outcome_model=None
    ),
    "survival": lambda s: partial(survival, s.match()),
    "survival, no model": lambda s: partial(
        survival, s.weigh("ipw"), outcome_model=None, censoring="independent"
    ),
    "quantiles": lambda s: partial(s.match().quantiles, "y", q=QUARTILES),
    "quantiles, ipw": lambda s: (
        lambda: s.weigh("ipw").quantiles("y", q=QUARTILES, outcome_model=None)
    ),
    "read, CSV": lambda s: partial(nnmatch.read, s.file("data", "csv")),
    "calibrate": lambda s: partial(nnmatch.calibrate, s.data, MARGINS),
    "flow": lambda s: s.weigh("ipw").flow,
    "table_one": lambda s: s.weigh("ipw").table_one,
    "balance": lambda s: s.weigh("ipw").balance,
    "overlap": lambda s: s.weigh("ipw").overlap,
    "compare": lambda s: partial(nnmatch.compare, s.data, outcome="y", **s.roles),
    "MatchingDensityRatio.fit": lambda s: s.fit_ratio,
    "DeepDensityRatio.fit": lambda s: partial(nnmatch.DeepDensityRatio().fit, s.source, s.target),
    "AutoDensityRatio.fit": lambda s: partial(nnmatch.AutoDensityRatio().fit, s.source, s.target),
    "DeepReLURegressor.fit": lambda s: partial(nnmatch.DeepReLURegressor().fit, s.x, s.data.y),
    "CovariateShiftRegressor.fit": adapted(nnmatch.CovariateShiftRegressor, Ridge()),
    "CovariateShiftClassifier.fit": adapted(
        nnmatch.CovariateShiftClassifier, LogisticRegression(), lambda y: y > 0
    ),
    "target_score": lambda s: partial(nnmatch.target_score, s.model, *s.shift),
    "shift_report": lambda s: partial(nnmatch.shift_report, s.source, s.target),
    "target_mean": lambda s: partial(
        nnmatch.target_mean, s.data[s.data.d == 0], s.target, outcome="y", covariates=list(s.x)
    ),
    **{
        f"nnmatch {name}": lambda s, name=name: s.command(name)
        for name in (
            "effect",
            "balance",
            "compare",
            "survival",
            "quantiles",
            "reweight",
            "calibrate",
        )
    },
}
# These need another call's result, and are skipped when that call is.
FOLLOWERS = {
    "estimate_effect": {
        "summary": lambda s: s.effect().summary,
        "matches": lambda s: s.effect().design.matches,
        "by": lambda s: partial(s.effect().by, "group"),
        "curve": lambda s: partial(s.effect().curve, "x0"),
        "over_matches": lambda s: partial(s.effect().over_matches, [1, 2]),
        "sensitivity": lambda s: s.effect().sensitivity,
        "report": lambda s: s.effect().report,
        "pool": lambda s: partial(nnmatch.pool, [s.estimate(random_state=k) for k in range(3)]),
    },
    "CovariateShiftRegressor.fit": {
        "predict_interval": lambda s: partial(
            CALLS["CovariateShiftRegressor.fit"](s)().predict_interval, s.shift[2]
        ),
    },
    "MatchingDensityRatio.fit": {
        "MatchingDensityRatio.predict": lambda s: partial(s.ratio().predict, s.target),
    },
}
LEADERS = {name: leader for leader, group in FOLLOWERS.items() for name in group}
CALLS |= {name: prepare for group in FOLLOWERS.values() for name, prepare in group.items()}


def forecast(history, n):
    """Seconds at n rows, from (rows, seconds) so far. The first time is mostly overhead."""
    if len(history) < 2:
        return history[0][1] * (n / history[0][0]) ** 0.5 if history else 0
    (fewer, less), (rows, seconds) = history[-2:]
    return seconds * (n / rows) ** max(np.log(seconds / less) / np.log(rows / fewer), 1)


def time_kind(kind, sizes, names, limit, peer_limit):
    history = {}
    for n in sizes:
        study, done = Study(kind, n), set()
        for name in names:
            row = {"call": name, "kind": kind, "rows": n}
            for who, prepare in {"nnmatch": CALLS[name], **peers.FOR_CALL.get(name, {})}.items():
                known, is_ours = history.setdefault((name, who), []), who == "nnmatch"
                is_orphan = LEADERS.get(name) in set(names) - done
                if is_orphan or forecast(known, n) > (limit if is_ours else peer_limit):
                    continue
                try:
                    if (call := prepare(study)) is None:  # the peer cannot do this study
                        continue
                    seconds, megabytes = measure(call)
                except Exception as error:  # a peer may fail in any way, and the rest still run
                    print(f"{who}, {name}, {kind}, {n:,}: {error!r:.150}", file=sys.stderr)
                    if not is_ours:  # with no time to judge by, a larger try could take hours
                        known[:] = [(n, np.inf)]
                    continue
                known.append((n, seconds))
                if is_ours:
                    row |= {"seconds": seconds, "MB": megabytes}
                    done.add(name)
                elif seconds < row.get("peer_seconds", np.inf):
                    row |= {"peer": who, "peer_seconds": seconds}
            print(*row.values(), sep="\t", file=sys.stderr, flush=True)
            yield row


def span(values):
    """The least and the greatest to two digits, and a star if any is missing."""
    ends = dict.fromkeys(f"{float(f'{end:.2g}'):,g}" for end in (values.min(), values.max()))
    return "" if values.isna().all() else " to ".join(ends) + " *" * int(values.isna().any())


def show(table):
    def spans(rows, column):
        return rows.groupby(["call", "rows"], sort=False)[column].agg(span).unstack(sort=False)

    print("Seconds", spans(table, "seconds").to_markdown(disable_numparse=True), sep="\n\n")
    rivalled = table[table.call.isin(peers.FOR_CALL)].eval("ratio = peer_seconds / seconds")
    ratios = spans(rivalled, "ratio")
    ratios.insert(0, "fastest peer", rivalled.dropna().groupby("call").peer.unique().map(", ".join))
    print("\nTimes the fastest peer", ratios.to_markdown(disable_numparse=True), sep="\n\n")
    if len(sizes := table.rows.unique()) > 1:
        small, large = (table[table.rows == n].set_index(["call", "kind"]) for n in sizes[-2:])
        growth = pd.DataFrame(
            {
                "peak MB": large.MB,
                "time grows": large.seconds / small.seconds,
                "memory grows": large.MB / small.MB.clip(lower=1),
            }
        )
        title = f"\nAt {sizes[-1]:,} rows, and the growth from {sizes[-2]:,}"
        growth = growth.groupby("call", sort=False).agg(span)
        print(title, growth.to_markdown(disable_numparse=True), sep="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[500, 20_000, 100_000, 1_000_000])
    parser.add_argument("--kinds", nargs="*", default=KINDS)
    parser.add_argument("--calls", nargs="*", default=list(CALLS))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--peer-seconds", type=float, default=15, help="the same limit, for peers")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # A peer that holds every distance then fails by itself, and leaves the machine standing.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    limits = arguments.seconds, arguments.peer_seconds
    # A first small study loads every library and kernel.
    list(time_kind("skewed", [300], arguments.calls, *limits))
    rows = [
        row
        for kind in arguments.kinds
        for row in time_kind(kind, arguments.sizes, arguments.calls, *limits)
    ]
    table = pd.DataFrame(
        rows, columns=["call", "kind", "rows", "seconds", "MB", "peer", "peer_seconds"]
    )
    RESULTS.parent.mkdir(exist_ok=True)
    table.to_csv(RESULTS, index=False)
    show(table)


if __name__ == "__main__":
    main()

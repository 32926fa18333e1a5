"""Coverage of the 95% interval for each scheme and each study feature, with and without it."""

import argparse
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit, logit

import nnmatch

ROLES = {"treatment": "d", "covariates": ["a", "b", "c"], "n_jobs": 1, "check_overlap": False}
ESTIMANDS = "ATE", "ATT", "ATC"


def population(rng, n, cluster_size=1):
    """A logit propensity, linear means and unequal effects: every scheme's assumptions hold."""
    cluster = np.arange(n) // cluster_size
    data = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.normal(size=n),
            "c": rng.integers(2, size=n),
            "cluster": cluster,
        }
    )
    if cluster_size > 1:
        data["b"] = data.b.to_numpy()[cluster]
    data["e"] = expit(
        0.5 * data.a * (cluster_size == 1) - 0.3 * data.b + 0.4 * data.c * (cluster_size == 1) - 0.5
    )
    data["d"] = rng.random(n)[cluster] < data.e
    data["effect"] = 1 + 0.5 * data.a + data.c
    shared = rng.normal(size=n)[cluster] * 0.7 * (cluster_size > 1)
    data["y"] = (
        data.a + 0.5 * data.b + 2 * data.c + data.d * data.effect + shared + rng.normal(size=n)
    )
    data["risk0"], data["risk1"] = (
        expit(-1.2 + 0.8 * data.a + 0.4 * data.c + 0.7 * arm) for arm in (0, 1)
    )
    data["event"] = rng.random(n) < np.where(data.d, data.risk1, data.risk0)
    return data


@cache
def truths():
    big = population(np.random.default_rng(0), 2_000_000)
    tilts = {"ATE": None, "ATT": big.e, "ATC": 1 - big.e, "ATO": big.e * (1 - big.e)}
    risks = big.risk1.mean(), big.risk0.mean()
    return {name: np.average(big.effect, weights=tilt) for name, tilt in tilts.items()} | {
        "ratio": risks[0] / risks[1],
        "odds-ratio": np.exp(logit(risks[0]) - logit(risks[1])),
    }


def covers(fit, truth):
    low, high = fit.conf_int()
    return low <= truth <= high


def models_of(design, label, models=(None, "linear"), truth=None):
    truth = truths()[design.estimand] if truth is None else truth
    for model in models:
        fit = design.estimate_effect("y", outcome_model=model)
        yield f"{label}, model {model}", design.estimand, covers(fit, truth)


def schemes(rng):
    data = population(rng, 1000)
    for scheme in ("ipw", "entropy", "cbps", "overlap", "none"):
        for estimand in ("ATO",) if scheme == "overlap" else ESTIMANDS:
            design = nnmatch.weight(data, **ROLES, scheme=scheme, estimand=estimand)
            yield from models_of(
                design, scheme, ("linear",) if scheme == "none" else (None, "linear")
            )


def own_weights(rng):
    data = population(rng, 1000)
    for estimand, tilt in zip(ESTIMANDS, (1, data.e, 1 - data.e), strict=True):
        known = tilt / data.e.where(data.d, 1 - data.e)
        design = nnmatch.weight(data, **ROLES, scheme=known, estimand=estimand)
        yield from models_of(design, "true weights", (None, "linear", "auto"))


def deep(rng):
    data = population(rng, 1000)
    for estimand in ESTIMANDS:
        yield from models_of(
            nnmatch.weight(data, **ROLES, scheme="deep", estimand=estimand), "deep"
        )
    # The scheme is for selection that a logit would miss.
    data["d"] = rng.random(len(data)) < expit(0.6 * data.a * data.b + 0.3 * data.a)
    data["y"] = data.a * data.b + data.a + data.d + rng.normal(size=len(data))
    for estimand in ESTIMANDS:
        design = nnmatch.weight(data, **ROLES, scheme="deep", estimand=estimand)
        yield from models_of(design, "deep, selection on a product", (None, "auto"), truth=1)


def matching(rng):
    data = population(rng, 1000)
    for estimand in ESTIMANDS:
        for metric, count in (("auto", 1), ("propensity", 1), ("propensity", "auto")):
            design = nnmatch.match(data, **ROLES, estimand=estimand, metric=metric, n_matches=count)
            yield from models_of(design, f"matching, {metric} metric, M {count}")


def both_designs(data, **options):
    options = ROLES | options
    return {
        "matching": nnmatch.match(data, **options),
        "ipw": nnmatch.weight(data, **options),
    }.items()


def scales(rng):
    """Ignoring the scale is reading an odds ratio as a risk ratio, or the reverse."""
    for name, design in both_designs(population(rng, 1000)):
        for scale, other in (("ratio", "odds-ratio"), ("odds-ratio", "ratio")):
            fit = design.estimate_effect("event", scale=scale)
            yield f"{scale}, {name}", "used", covers(fit, truths()[scale])
            yield f"{other}, {name}", "ignored", covers(fit, truths()[other])


def subgroups(rng):
    """`c` predicts the outcome and is not matched on, so the main matches cross its levels."""
    data = population(rng, 1000)
    data["same"] = data.y - data.d * data.c
    for name, design in both_designs(data, covariates=["a", "b"]):
        fit = design.estimate_effect("y")
        yield f"subgroup, {name}", "used", covers(fit.by("c")[1], 2)
        scores = (fit.estimate + fit.influence)[data.c == 1]
        yield f"subgroup, {name}", "ignored", abs(scores.mean() - 2) <= 1.96 * scores.sem()
        yield (
            f"equal effects not rejected, {name}",
            "used",
            design.estimate_effect("same").by("c").p_value > 0.05,
        )


def clusters(rng):
    for count, size in ((60, 20), (20, 30)):
        data = population(rng, count * size, size)
        while data.groupby("d").cluster.nunique().min() < 2:  # which is refused
            data = population(rng, count * size, size)
        for name, design in both_designs(data):
            yield (
                f"{count} clusters, {name}",
                "used",
                covers(design.estimate_effect("y", cluster="cluster"), 1.5),
            )
            yield f"{count} clusters, {name}", "ignored", covers(design.estimate_effect("y"), 1.5)


def survey(rng):
    data = population(rng, 3000)
    chance = 0.15 + 0.5 * expit(1.5 * data.a + data.c - 1)
    data = data.assign(w=1 / chance)[rng.random(len(data)) < chance]
    for use, weight in (("used", "w"), ("ignored", None)):
        for name, design in both_designs(data, sample_weight=weight):
            yield f"survey weights, {name}", use, covers(design.estimate_effect("y"), 1.5)


def missing(rng):
    data = population(rng, 1500)
    data["y"] = data.y.where(
        rng.random(len(data)) < expit(1.5 - 0.8 * data.a - data.c + 0.3 * data.d)
    )
    for name, design in both_designs(data):
        for use, how in (("used", "weight"), ("ignored", "drop")):
            yield (
                f"missing outcomes, {name}",
                use,
                covers(design.estimate_effect("y", missing_outcome=how), 1.5),
            )


def target_mean(rng):
    source, target = (
        pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"]) for n in (1000, 600)
    )
    target["a"] = 0.5 + 0.8 * target.a
    source["y"] = (
        source.a**2 + source.a * source.b + np.sin(source.c) + rng.normal(size=len(source))
    )
    fit = nnmatch.target_mean(source, target, outcome="y", covariates=["a", "b", "c"], n_jobs=1)
    yield "target_mean", "used", covers(fit, 0.25 + 0.64)
    yield "target_mean", "ignored", abs(source.y.mean() - 0.89) <= 1.96 * source.y.sem()


STUDIES = {
    f.__name__: f
    for f in (
        schemes,
        own_weights,
        deep,
        matching,
        scales,
        subgroups,
        clusters,
        survey,
        missing,
        target_mean,
    )
}


def one_run(name, run):
    with warnings.catch_warnings(action="ignore", category=nnmatch.NnmatchWarning):
        return list(STUDIES[name](np.random.default_rng([1, run])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    for name in arguments.studies:
        runs = Parallel(arguments.jobs)(
            delayed(one_run)(name, run) for run in range(arguments.runs)
        )
        rows = pd.DataFrame([row for run in runs for row in run], columns=[name, "", "covers"])
        shares = 100 * rows.pivot_table("covers", name, "", sort=False)
        print(shares.to_markdown(floatfmt=".1f").replace("nan", "   "), end="\n\n", flush=True)


if __name__ == "__main__":
    # Under its own name, workers import this module and so keep its cache.
    import_module("benchmarks.coverage").main()

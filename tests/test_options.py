"""Every pair of options either is a listed refusal or runs, and then neither is ignored."""

import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import nnmatch
from tests.conftest import ROLES, all_refusals, answer, simulate, weight

DATA = simulate(200).assign(z=lambda t: t.y / 20, z_gaps=lambda t: t.y_gaps / 20)
MATCHING = {
    "M": {"n_matches": 3},
    "mahalanobis": {"metric": "mahalanobis"},
    "propensity": {"metric": "propensity"},
    "exact": {"exact": "region"},
    "caliper": {"caliper": 0.6, "metric": "standardized"},
    "bare caliper": {"caliper": 0.6, "metric": "auto"},
}
DESIGN = {
    **{scheme: {"scheme": scheme} for scheme in ("ipw", "entropy", "none", "school")},
    "overlap": {"scheme": "overlap", "estimand": "ATO"},
    "ATT": {"estimand": "ATT"},
    "trim": {"trim": 0.3},
    "survey": {"sample_weight": "survey"},
    "probit": {"propensity_model": "probit"},
}
EFFECT = {
    "no model": {"outcome_model": None},
    "matched-linear": {"outcome_model": "matched-linear"},
    "regressor": {"outcome_model": Ridge()},
    "adjust": {"adjust": ["x1", "school"]},
    "influence": {"variance": "influence"},
    "abadie-imbens": {"variance": "abadie-imbens"},
    "neighbors": {"variance_neighbors": 4},
    "sample": {"sample_effect": True},
    "cross_fit": {"cross_fit": 3},
    "odds": {"scale": "odds-ratio"},
    "cluster": {"cluster": "school"},
    "drop": {"missing_outcome": "drop", "outcome": "z_gaps"},
    "response": {"missing_outcome": "weight", "outcome": "z_gaps"},
}
OPTIONS = MATCHING | DESIGN | EFFECT
# Pairs that rightly give the same answer as one of the two alone.
EQUAL = {
    ("entropy", "no model"): "entropy",  # balanced means leave a linear model nothing to correct
    ("entropy", "matched-linear"): "entropy",
    ("trim", "probit"): "trim",  # both links keep the same rows here; see the test below
}
MESSAGES = {f"Cannot use {r.combination}: {r.reason_and_remedy}." for r in all_refusals()}


def can_be_written(first, second):
    keys = [OPTIONS[first].keys(), OPTIONS[second].keys()]
    return not keys[0] & keys[1] and not (first in MATCHING and "scheme" in keys[1])


PAIRS = [pair for pair in combinations(OPTIONS, 2) if can_be_written(*pair)]


@cache
def run(*names):
    """The estimate and its error, or the refusal's message."""
    design, effect = dict(ROLES), {"outcome": "z", "outcome_model": "linear"}
    for name in names:
        (effect if name in EFFECT else design).update(OPTIONS[name])
    try:
        with warnings.catch_warnings(action="ignore", category=nnmatch.SmallSampleWarning):
            if "scheme" in design:
                return answer(nnmatch.weight(DATA, **design).estimate_effect(**effect))
            chosen = {"n_matches": 2, "metric": "standardized"}
            return answer(nnmatch.estimate_effect(DATA, **chosen | design | effect))
    except ValueError as error:
        if str(error) not in MESSAGES:
            raise
        return str(error)


@pytest.mark.parametrize("pair", PAIRS, ids=" + ".join)
def test_a_pair_is_refused_or_both_count(pair):
    result = run(*pair)
    if result in MESSAGES:
        return
    assert np.isfinite(result).all()
    assert result[1] > 0
    for name in pair:
        if run(name) not in MESSAGES:
            assert (result == pytest.approx(run(name), rel=1e-10)) == (EQUAL.get(pair) == name)


def test_every_refusal_is_reached():
    with pytest.raises(ValueError, match="Cannot use") as deep:
        weight(DATA, "deep", sample_weight="survey")
    beyond_pairs = {str(deep.value), run("ipw", "no model", "sample")}
    arms = {"treatment": "region", "reference": "north"}
    constant = {"variance": "abadie-imbens", "variance_neighbors": 0}
    for options in (
        arms | {"scheme": "cbps"},
        arms | constant,
        arms | {"method": "full"},
        arms | {"metric": "logit"},
        {"unmatched": "drop"},
        {"metric": "standardized", "propensity": "survey"},
        {"metric": "logit", "propensity": "survey", "propensity_model": "probit"},
        {"method": "full", "replace": True},
        {"method": "full", "variance": "influence"},
    ):
        with pytest.raises(ValueError, match="Cannot use") as refused:
            nnmatch.estimate_effect(DATA, outcome="z", **ROLES | options)
        beyond_pairs.add(str(refused.value))
    assert {run(*pair) for pair in PAIRS} | beyond_pairs >= MESSAGES


def test_trimming_follows_the_propensity_model():
    logit, probit = (weight(DATA, propensity_model=m).propensity for m in ("logit", "probit"))
    low = (logit.min() + probit.min()) / 2
    for model, score in (("logit", logit), ("probit", probit)):
        design = weight(DATA, "none", trim=(low, 1), propensity_model=model)
        assert (design.kept == (score >= low)).all()


def test_the_seed_deals_the_folds():
    options = ROLES | {"outcome": "y", "outcome_model": Ridge()}
    first, second = (nnmatch.estimate_effect(DATA, random_state=s, **options) for s in (0, 1))
    assert first.estimate != second.estimate

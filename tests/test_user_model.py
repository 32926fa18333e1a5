"""Weights reach a user's learner through any wrapper, and classifiers give probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nnmatch.learners.user_model import fit_weighted, out_of_fold
from nnmatch.support.runtime import SERIAL

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
Y = (X[:, 0] + rng.logistic(size=300) > 0).astype(int)
WEIGHTS = 1.0 + 5 * Y
# scikit-learn 1.10 renames the penalty.
NO_PENALTY = {"alpha": 1e-6} if "alpha" in LogisticRegression().get_params() else {"C": 1e6}
LOGIT = LogisticRegression(**NO_PENALTY, tol=1e-8)
SCALED = make_pipeline(StandardScaler(), LOGIT)


class Untagged(BaseEstimator):
    def fit(self, X, y):
        self.inner_ = clone(LOGIT).fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


class WithProbabilities(Untagged):
    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


class Forwarding(WithProbabilities):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y, **params):
        self.inner_ = clone(self.estimator).fit(X, y, **params)
        return self


class Swallowing(Forwarding):
    def fit(self, X, y):
        return super().fit(X, y)


def held_out(model):
    return out_of_fold(model, X, Y, None, np.arange(300), np.arange(300) % 3, SERIAL)


def test_a_classifier_without_a_tag_is_never_used_for_hard_labels():
    for model in (WithProbabilities(), make_pipeline(StandardScaler(), WithProbabilities())):
        assert_allclose(held_out(model), held_out(LOGIT), atol=1e-4)
    with pytest.raises(ValueError, match="needs predict_proba"):
        held_out(Untagged())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        VotingClassifier([("a", LOGIT), ("b", "drop")], voting="soft"),
        VotingClassifier([("a", LOGIT), ("b", SCALED)], voting="soft"),
        RFE(LOGIT, n_features_to_select=2),
        RFECV(LOGIT, min_features_to_select=2, cv=2),
        OneVsRestClassifier(SCALED),
        FixedThresholdClassifier(LOGIT),
        make_pipeline(StandardScaler(), OneVsRestClassifier(LOGIT)),
        GridSearchCV(RFE(LOGIT), {"n_features_to_select": [2]}, cv=2),
        Forwarding(LOGIT),
    ],
)
def test_weights_reach_the_learner_in_a_wrapper(wrapper, routing):
    with config_context(enable_metadata_routing=routing):
        fitted = fit_weighted(wrapper, X, Y, WEIGHTS)
    expected = clone(LOGIT).fit(X, Y, WEIGHTS).predict_proba(X)
    assert_allclose(fitted.predict_proba(X), expected, atol=1e-4)


def test_a_stack_is_weighted():
    stack = StackingClassifier([("a", LOGIT)], cv=2)
    expected = clone(stack).fit(X, Y, sample_weight=WEIGHTS).predict_proba(X)
    assert_allclose(fit_weighted(stack, X, Y, WEIGHTS).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("wrapper", "culprit"),
    [
        (VotingClassifier([("a", LOGIT), ("b", KNeighborsClassifier())]), "KNeighborsClassifier"),
        (StackingClassifier([("a", LOGIT)], KNeighborsClassifier()), "KNeighborsClassifier"),
        (OneVsRestClassifier(KNeighborsClassifier()), "KNeighborsClassifier"),
        (Swallowing(LOGIT), "Swallowing"),
    ],
)
def test_the_part_that_takes_no_weights_is_named(wrapper, culprit):
    with pytest.raises(ValueError, match=f"{culprit} takes no sample_weight"):
        fit_weighted(wrapper, X, Y, WEIGHTS)

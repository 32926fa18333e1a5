"""Other packages' nearest equivalents of our calls, each with its quickest standard error."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks import engine, shift_ratio
from benchmarks.studies import MARGINS
from nnmatch.shift.sizes import network_size


def statspai_call(name, **options):
    def prepare(study):
        import statspai

        data = study.numbers.assign(d=study.data.d, y=study.data.y)
        roles = {"treat": "d", "covariates": list(study.numbers)}
        if name != "balance_table":
            roles |= {"y": "y"} | (
                {} if name == "overlap_weights" else {"estimand": study.roles["estimand"]}
            )
        if name == "match" and study.exact:
            data, roles = data.assign(stratum=study.data.stratum), roles | {"exact": study.exact}
        return partial(getattr(statspai, name), data, **roles | options)

    return prepare


def statspai_sets(name, covariates=None, **options):
    """Its matching without replacement holds every distance, so larger tables are left out."""

    def prepare(study):
        import statspai

        if study.exact or (covariates is None and len(study.data) > 20_000):
            return None
        used = [
            each for each in study.numbers if covariates is None or each.split("_")[0] in covariates
        ]
        data = study.numbers.assign(d=study.data.d, y=study.data.y)
        if name == "optimal_match":
            return partial(statspai.optimal_match, data, "d", "y", used)
        return partial(getattr(statspai, name), data, y="y", treat="d", covariates=used, **options)

    return prepare


def statspai_arms(study, **options):
    import statspai

    data = study.numbers.assign(arm=study.data.arm, y=study.data.y)
    return partial(statspai.multi_treatment, data, "y", "arm", list(study.numbers), **options)


def statspai_quantiles(study):
    import statspai

    data = study.numbers.assign(d=study.data.d, y=study.data.y)
    method = "firpo_qte" if study.roles["estimand"] == "ATE" else "firpo_qtt"
    return partial(
        statspai.qte, data, "y", "d", [0.25, 0.5, 0.75], method, list(study.numbers), se="analytic"
    )


def statspai_imputation(study):
    import statspai

    data = study.numbers.assign(x0=study.with_gaps.x0, d=study.data.d, y=study.data.y)
    roles = {"y": "y", "treat": "d", "covariates": list(study.numbers)}
    return lambda: statspai.mi_estimate(
        statspai.mice(data, m=20, seed=0), statspai.ipw, **roles, se_method="sandwich"
    )


def statspai_raking(study):
    import statspai

    return partial(statspai.rake, study.data, MARGINS)


def doubleml_quantiles(study):
    import doubleml

    from benchmarks import doubleml_peer

    arrays = study.numbers.to_numpy(), study.data.y.to_numpy(), study.data.d.to_numpy(float)
    boosting = doubleml_peer.learners("boosting", n_jobs=-1)[1]
    data = doubleml.DoubleMLData.from_arrays(*arrays)
    return doubleml.DoubleMLQTE(data, boosting, boosting, quantiles=[0.25, 0.5, 0.75]).fit


def lifelines_curves(study):
    from benchmarks.survival_peers import in_lifelines

    columns = {"status": study.data.event, "treated": study.data.d, "w": study.weigh("ipw").weights}
    return partial(in_lifelines, study.data[["time"]].assign(**columns))


def tableone_table(study):
    from tableone import TableOne

    categories = list(study.x.select_dtypes("category"))
    return partial(TableOne, study.data, list(study.x), categories, groupby="d", smd=True)


def statsmodels_ipw(study):
    import statsmodels.api as sm
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    x, d, y = (
        sm.add_constant(study.numbers.to_numpy()),
        study.data.d.to_numpy(),
        study.data.y.to_numpy(),
    )
    group = "all" if study.roles["estimand"] == "ATE" else 1
    return lambda: TreatmentEffect(sm.OLS(y, x), d, results_select=sm.Logit(d, x).fit(disp=0)).ipw(
        effect_group=group
    )


def doubleml_forest(study):
    from benchmarks import doubleml_peer

    draw = SimpleNamespace(
        x=study.numbers, y=study.data.y.to_numpy(), treated=study.data.d.to_numpy()
    )
    return partial(doubleml_peer.fit, draw, "forest", [study.roles["estimand"]], n_jobs=-1)


def doubleml_sensitivity(study):
    import doubleml

    arrays = study.numbers.to_numpy(), study.data.y.to_numpy(), study.data.d.to_numpy(float)
    learners = LinearRegression(), LogisticRegression()
    model = doubleml.DoubleMLIRM(doubleml.DoubleMLData.from_arrays(*arrays), *learners, n_folds=2)
    return model.fit().sensitivity_analysis


def standardized(study):
    """The controls' rows and the treated's, which the peers get for free."""
    values, treated = (study.numbers / study.numbers.std()).to_numpy(), study.data.d.to_numpy(bool)
    return values[~treated], values[treated]


def searches(n_matches, for_effect):
    """Each search library, followed by `bincount`."""

    def prepare(build, study):
        if for_effect and study.exact:
            return None
        arms, count = standardized(study), n_matches(study)
        sides = [arms, arms[::-1]] if for_effect and study.roles["estimand"] == "ATE" else [arms]
        return lambda: [np.bincount(build(pool)(asking, count).ravel()) for pool, asking in sides]

    return {name: partial(prepare, build) for name, build in engine.PEERS.items()}


def network_odds(source, target):
    network = MLPClassifier((32, 32), learning_rate_init=0.01, early_stopping=True, random_state=0)
    network.fit(np.vstack([source, target]), np.repeat([0, 1], [len(source), len(target)]))
    against, towards = network.predict_proba(source).T
    return towards / np.maximum(against, 1e-9)


RATIOS = {"scikit-learn": network_odds, "uLSIF": shift_ratio.ulsif}


def ratio(weigh, study):
    return partial(weigh, *standardized(study))


def reweighted_ridge(weigh, study):
    (source, target), y = standardized(study), study.data.y[study.data.d == 0]
    return lambda: Ridge().fit(source, y, weigh(source, target))


def reweighted_logit(weigh, study):
    (source, target), y = standardized(study), study.data.y[study.data.d == 0]
    return lambda: LogisticRegression().fit(source, y > 0, weigh(source, target))


def reweighted_loss(weigh, study):
    (source, target), (rows, y, _) = standardized(study), study.shift
    return lambda: np.average((y - study.model.predict(rows)) ** 2, weights=weigh(source, target))


def network_regression(study):
    layers = network_size(len(study.x), study.x.shape[1], 1, 2)
    network = MLPRegressor(
        hidden_layer_sizes=layers, learning_rate_init=0.01, early_stopping=True, random_state=0
    )
    return partial(network.fit, study.numbers / study.numbers.std(), study.data.y)


statspai_matching = partial(
    statspai_call, "match", distance="mahalanobis", bias_correction=True, se_method="abadie_imbens"
)

ipw = {"statsmodels": statsmodels_ipw, "statspai": statspai_call("ipw", se_method="sandwich")}

FOR_CALL = {
    "match, M = 4": searches(lambda study: 4, for_effect=True),
    "estimate_effect": {"DoubleML": doubleml_forest},
    "estimate_effect, as in R": {"statspai": statspai_matching()},
    "weight, ipw": ipw,
    "weight, overlap": {"statspai": statspai_call("overlap_weights", n_bootstrap=50)},
    "weight, entropy": {"statspai": statspai_call("ebalance")},
    "weight, cbps": {"statspai": statspai_call("cbps", variant="exact", n_bootstrap=50)},
    "weight, ipw, unchecked": ipw,
    "effect, greedy": {"statspai": statspai_sets("match", distance="propensity", replace=False)},
    "effect, optimal": {"statspai": statspai_sets("optimal_match")},
    "effect, full": {"statspai": statspai_sets("full_match")},
    "effect, subclass": {"statspai": statspai_call("match", method="stratify", estimand="ATT")},
    "effect, coarsened": {"statspai": statspai_sets("match", ["x0", "x1", "x2"], method="cem")},
    "three arms, ipw, linear": {
        "statspai": partial(statspai_arms, outcome_model="linear", se_method="influence")
    },
    "impute, ipw": {"statspai": statspai_imputation},
    "survival, no model": {"lifelines": lifelines_curves},
    "quantiles": {"DoubleML": doubleml_quantiles},
    "quantiles, ipw": {"statspai": statspai_quantiles},
    "read, CSV": {"pandas": lambda study: partial(pd.read_csv, study.file("data", "csv"))},
    "calibrate": {"statspai": statspai_raking},
    "table_one": {"tableone": tableone_table},
    "balance": {"statspai": statspai_call("balance_table", output="dataframe")},
    "sensitivity": {"DoubleML": doubleml_sensitivity},
    "MatchingDensityRatio.fit": searches(lambda study: study.ratio().n_matches_, for_effect=False),
    "DeepDensityRatio.fit": {name: partial(ratio, weigh) for name, weigh in RATIOS.items()},
    "DeepReLURegressor.fit": {"scikit-learn": network_regression},
    "CovariateShiftRegressor.fit": {
        name: partial(reweighted_ridge, weigh) for name, weigh in RATIOS.items()
    },
    "CovariateShiftClassifier.fit": {
        name: partial(reweighted_logit, weigh) for name, weigh in RATIOS.items()
    },
    "target_score": {name: partial(reweighted_loss, weigh) for name, weigh in RATIOS.items()},
}

"""The object that `match` and `weight` return."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nnmatch.designs.matches import MAX_PAIRS
from nnmatch.display.flow import Flow
from nnmatch.display.summary import Summarised, design_summary
from nnmatch.display.table import Text
from nnmatch.display.table_one import TableOne
from nnmatch.estimation.options import DEFAULT_MODEL, EffectOptions
from nnmatch.inputs.follow_up import FollowUpRoles
from nnmatch.pipeline import Plan, run
from nnmatch.results import diagnostics
from nnmatch.results.curves import SurvivalCurves, survival_curves
from nnmatch.results.effects import effects_of, outcome_names
from nnmatch.results.endpoints import EndpointEffects
from nnmatch.results.facts import design_facts
from nnmatch.results.flow import flow
from nnmatch.results.matched_data import matched_data, set_labels
from nnmatch.results.quantiles import quantile_effects
from nnmatch.results.table_one import table_one
from nnmatch.support.blas import serial_blas
from nnmatch.support.spelling import advice, option


@dataclass(frozen=True, eq=False, repr=False)
class Design(Summarised, Plan):
    """Weights that make the arms comparable, built without seeing an outcome.

    `match` and `weight` return one. It holds a copy of the table, so any of its columns can serve
    as an outcome later.
    """

    @property
    def weights(self) -> pd.Series:
        """Each row's weight, on the input's index. It is 0 for a row that is not used."""
        return self.study.rows.series(self.weighting.weights, "weight")

    @property
    def estimand(self) -> str:
        """Whose effect the design is for: "ATE", "ATT", "ATC" or "ATO"."""
        return self.population.name

    @property
    def n_matches(self) -> int | None:
        """M, the number of matches for each unit; None for a design that has no such number."""
        return self.weighting.n_matches

    @property
    def sets(self) -> pd.Series | None:
        """Each row's matched set, from 1; missing for a row in none.

        None after weighting, and after matching with replacement, whose sets overlap.
        """
        return set_labels(self)

    @property
    def propensity(self) -> pd.Series | pd.DataFrame | None:
        """The scores behind the weights, if there are any; NaN for rows left out.

        With a `reference` it is a table, with a column for each arm.
        """
        model, rows, arms = self.weighting.propensity, self.study.rows, self.sample.arms
        if model is None:
            return None
        if arms.names:
            return rows.series(model.score, "propensity", np.nan)
        columns = [rows.on_input_rows(chance, np.nan) for chance in model.chances]
        return pd.DataFrame(np.transpose(columns), rows.table.index.copy(), list(arms.labels))

    @property
    def kept(self) -> pd.Series:
        """True for the rows that are used: those whose weight is not 0."""
        return self.study.rows.series(self.weighting.weights > 0, "kept", False)

    def matches(self) -> pd.DataFrame:
        """Every pair of a unit and one of its matches. Ties make more than M pairs for a unit.

        In sets, each treated unit (each control, for the ATC) is paired with all in the other arm.

        Returns
        -------
        DataFrame
            `unit` and `match` (index labels), their row positions, `distance`, and the match's
            `weight` among the unit's matches in that arm.

        Raises
        ------
        ValueError
            If the design is a weighting, or has more than 50 million pairs.
        """
        rows, matches = self.study.rows, self.weighting.matches or self.weighting.sets
        rows.require_memory("matches()")
        if matches is None:
            remedy = advice(
                in_python="`weights`, or nnmatch.match", on_command_line="--weights, or matching"
            )
            raise ValueError(f"A weighting design has no pairs; use {remedy}.")
        if (count := matches.n_pairs) > MAX_PAIRS:
            raise ValueError(
                f"There are {count:,} pairs and the limit is {MAX_PAIRS:,}; "
                f"use {option('weights')}, or fewer matches."
            )
        unit, match, distance, share = matches.pairs()
        if len(self.sample) < rows.n_input:
            unit, match = rows.positions[unit], rows.positions[match]
        labels = rows.table.index.to_flat_index()
        return pd.DataFrame(
            {
                "unit": labels.take(unit).array.copy(),
                "match": labels.take(match).array.copy(),
                "unit_row": unit,
                "match_row": match,
                "distance": distance,
                "weight": share,
            },
            copy=False,
        )

    def matched_data(self, *, prefix: str = "") -> pd.DataFrame:
        """The rows in use, with all their columns and with `weight`, `set` and `propensity`.

        Parameters
        ----------
        prefix : str
            For the three new columns, if the table has one of their names already.

        Returns
        -------
        DataFrame
            The rows whose weight is not 0, in the table's order. `set` and `propensity` are
            missing if the design has none.

        Raises
        ------
        ValueError
            If a new column would overwrite one of the table's.

        Examples
        --------
        >>> import nnmatch
        >>> import pandas as pd
        >>> data = pd.DataFrame({"x": [0, 1, 3, 7, 8], "d": [0, 1, 0, 1, 0]})
        >>> design = nnmatch.match(data, treatment="d", covariates=["x"], method="optimal")
        >>> design.matched_data()["x"].tolist()
        [0, 1, 7, 8]
        """
        return matched_data(self, prefix)

    def balance(
        self, *, squares: bool = False, products: bool = False, extra: Any = None
    ) -> diagnostics.Balance:
        """How alike the arms are in each covariate, before and after the design.

        Parameters
        ----------
        squares, products : bool
            Add a row for each covariate's square, or for the product of each pair.
        extra : list of column names
            More columns to show, beside the covariates.

        Returns
        -------
        Balance
            A standardized difference within 0.1 of 0 is commonly taken as good balance.

        Examples
        --------
        >>> import nnmatch
        >>> births = nnmatch.datasets.load_cattaneo()
        >>> roles = {"treatment": "mbsmoke", "covariates": ["mage", "medu"]}
        >>> table = nnmatch.weight(births, **roles, scheme="entropy").balance().to_frame()
        >>> table.loc["mage", ["smd_before", "smd_after"]].abs().round(2).tolist()
        [0.3, 0.0]
        """
        return diagnostics.balance(self, squares=squares, products=products, extra=extra)

    def overlap(self) -> diagnostics.Overlap:
        """Whether each arm has units like those of the population, and how uneven its weights are.

        Returns
        -------
        Overlap
            Effective sizes, largest weights, match distances, and who lacks comparable units.
        """
        return diagnostics.overlap(self)

    def table_one(
        self,
        extra: Any = None,
        labels: Any = None,
        *,
        categorical: Any = None,
        median: Any = None,
        overall: bool = False,
    ) -> TableOne:
        """Each arm's characteristics and their standardized differences, before and after.

        Parameters
        ----------
        extra : list of column names
            Shown below the covariates and the `exact` columns.
        labels : dict from column name to text
            They add to the design's own, for this table.
        categorical : list of column names
            More columns whose numbers are codes, to show as n (%).
        median : list of column names
            Shown as median [IQR], and not as mean (SD).
        overall : bool
            Add a column for all the arms together.

        Returns
        -------
        TableOne
            It prints as a journal's Table 1, and `save(path)` writes it to a file.

        Raises
        ------
        ValueError
            If an option names a column that is not there, or asks for the median of categories.

        Examples
        --------
        >>> import nnmatch
        >>> births = nnmatch.datasets.load_cattaneo()
        >>> design = nnmatch.match(births, treatment="mbsmoke", covariates=["mage", "medu"])
        >>> design.table_one(labels={"mage": "Age"}).shown().iloc[2, :4].tolist()
        ['Age, mean (SD)', '25.2 (5.3)', '26.8 (5.6)', '-0.300']
        """
        return table_one(self, extra, labels, categorical, median, overall)

    def flow(self) -> Flow:
        """The rows left out between the table and the analysis, by reason; `plot()` draws them.

        An effect's own `design` also counts the rows that were dropped for its outcome.
        """
        return flow(self)

    @serial_blas()
    def estimate_effect(
        self,
        outcome: Hashable | list[Hashable],
        *,
        event: Any = None,
        person_time: Hashable = None,
        outcome_model: Any = DEFAULT_MODEL,
        adjust: Any = None,
        variance: str = "auto",
        variance_neighbors: int = 2,
        sample_effect: bool = False,
        cross_fit: int | None = None,
        scale: str = "difference",
        cluster: Any = None,
        missing_outcome: str = "raise",
    ) -> Any:
        """Estimate the effect on one of the table's columns, or on each of a list of them.

        Parameters
        ----------
        outcome : column name, or list of column names
            Measured after the treatment.
        event : value, or dict from outcome to value
            The level of a two-valued outcome that counts, unless it is 0/1 or yes/no.
        person_time : column name
            Each row's time at risk. The outcome is then a count, and each arm's mean is its rate.
        outcome_model : "auto", "linear", "quadratic", "matched-linear", formula, None or regressor
            The model that corrects for the differences that the design leaves. "auto" finds curves
            and interactions by itself, and None compares the weighted means. "default" is "auto",
            except that scheme "none" and your own weights have None. In each arm, a formula such as
            ``"~ bs(age, df=4) + sex"`` is fitted by least squares, and a scikit-learn model out of
            fold.
        adjust : list of column names
            The outcome model's columns; by default the covariates and the `exact` columns. If it
            names no covariate, the "auto" model adds it to them.
        variance : "auto", "influence" or "abadie-imbens"
            How the standard error is found. "auto" allows for the fitting of the outcome model and
            of the weights. The others are for reproducing published results: "influence" is the
            formula of Lin, Ding and Han (2023), and "abadie-imbens" that of R's Matching and Stata.
        variance_neighbors : int
            Neighbours in Abadie and Imbens's local variance; 0 assumes a constant one.
        sample_effect : bool
            Target the effect in these units, not in their population.
        cross_fit : int
            A number of folds. Each unit's weight and predicted outcomes then come from the units
            outside its fold. It is for matching with replacement.
        scale : "difference", "ratio" or "odds-ratio"
            How the arms' means are compared.
        cluster : column name, or list of column names
            Makes the standard error cluster-robust. Rows that agree on all are one cluster.
        missing_outcome : "raise", "drop" or "weight"
            For rows that lack the outcome. "drop" rebuilds the design on the other rows, and
            "weight" divides their weights by their chance of being observed.

        Returns
        -------
        Effect
            It is an `ArmEffects` if the design has a `reference`, and an `OutcomeEffects` if
            `outcome` is a list.

        Raises
        ------
        ValueError
            If the outcome cannot be read, or the options do not go together.

        Examples
        --------
        >>> import nnmatch
        >>> births = nnmatch.datasets.load_cattaneo()
        >>> design = nnmatch.match(births, treatment="mbsmoke", covariates=["mage", "medu"])
        >>> list(design.estimate_effect(["bweight", "lbweight"]))
        ['bweight', 'lbweight']
        """
        self.study.rows.require_memory("Estimating another effect from a design")
        effect = EffectOptions(
            event=event, outcome_model=outcome_model, adjust=adjust, variance=variance,
            variance_neighbors=variance_neighbors, sample_effect=sample_effect,
            cross_fit=cross_fit, scale=scale, cluster=cluster, missing_outcome=missing_outcome,
            person_time=person_time,
        )  # fmt: skip
        fits = run(self.whole, self.options, outcome_names(outcome, effect), effect, ready=self)
        return effects_of(type(self), fits, is_list=isinstance(outcome, list), known=self.notes)

    def survival(
        self,
        time: Hashable,
        event: Hashable,
        *,
        cause: int = 1,
        outcome_model: str | None = DEFAULT_MODEL,
        censoring: str = "auto",
        adjust: Any = None,
        cluster: Any = None,
        missing_outcome: str = "raise",
    ) -> SurvivalCurves:
        """Estimate each arm's curve for a time to an event, which may be censored.

        Parameters
        ----------
        time : column name
            From the start of treatment to the event or the last contact: numbers or durations.
        event : column name
            0 or false for a censored row, and otherwise the code of the event that occurred. A
            column with value labels from Stata or SPSS is read by its codes.
        cause : int
            The code of the event of interest. Any other code competes with it.
        outcome_model : "auto", "linear" or None
            The hazard model that corrects the bias. "default" is "auto", except that scheme
            "none" and your own weights have None.
        censoring : "auto", "independent" or "none"
            Whether censoring may depend on the arm and the covariates, or on the arm alone.
            "independent" with no model gives the weighted Kaplan-Meier, Aalen-Johansen and Cox
            estimates. "none" says that nobody is censored, so that every code is an event.
        adjust : list of column names
            More columns for both hazard models, which always have those of the design.
        cluster : column name, or list of column names
            As in `Design.estimate_effect`.
        missing_outcome : "raise" or "drop"
            For rows that lack a time or an event code.

        Returns
        -------
        SurvivalCurves
            With `risk`, `restricted_mean`, `hazard_ratio`, `to_frame`, `plot` and `report`.

        Raises
        ------
        ValueError
            If a time is negative or missing, the codes are ambiguous, or an arm has no events.

        References
        ----------
        Westling, T., Luedtke, A., Gilbert, P. B. and Carone, M. (2024). Inference for
        treatment-specific survival curves using machine learning. Journal of the American
        Statistical Association 119, 1541-1553.

        Examples
        --------
        >>> import nnmatch
        >>> smokers = nnmatch.datasets.load_nhefs()
        >>> smokers["months"] = ((smokers["yrdth"] - 83) * 12 + smokers["modth"]).fillna(120)
        >>> design = nnmatch.match(smokers, treatment="qsmk", covariates=["age", "sex", "smokeyrs"])
        >>> low, high = design.survival("months", "death").risk(at=120).conf_int()
        >>> low < 0 < high
        True
        """
        self.study.rows.require("event", [event])
        effect = EffectOptions(
            outcome_model=outcome_model, adjust=adjust, cluster=cluster,
            missing_outcome=missing_outcome,
        )  # fmt: skip
        return survival_curves(self, FollowUpRoles(time, event, cause, censoring), effect)

    def quantiles(
        self,
        outcome: Hashable,
        q: Any = (0.25, 0.5, 0.75),
        *,
        outcome_model: str | None = DEFAULT_MODEL,
        adjust: Any = None,
        scale: str = "difference",
        cluster: Any = None,
        missing_outcome: str = "raise",
    ) -> EndpointEffects:
        """Compare quantiles of the outcome's distribution with and without treatment.

        Parameters
        ----------
        outcome : column name
            Measured after the treatment.
        q : float, or list of floats
            Each between 0 and 1; the median is 0.5.
        outcome_model : "auto", "linear" or None
            The model of the outcome's distribution that corrects the bias, as in `survival`.
        scale : "difference" or "ratio"
            How the arms are compared.
        adjust, cluster
            As in `Design.estimate_effect`.
        missing_outcome : "raise" or "drop"
            What to do with rows that lack the outcome.

        Returns
        -------
        EndpointEffects
            Indexed by `q`. An effect's `means()` holds each arm's quantile.

        Raises
        ------
        ValueError
            If the outcome cannot be read or has only two values, or a `q` is out of range.

        Examples
        --------
        >>> import nnmatch
        >>> births = nnmatch.datasets.load_cattaneo()
        >>> design = nnmatch.match(births, treatment="mbsmoke", covariates=["mage", "medu"])
        >>> design.quantiles("bweight", q=[0.1, 0.5])[0.5].estimate < -150
        True
        """
        effect = EffectOptions(
            outcome_model=outcome_model, adjust=adjust, scale=scale, cluster=cluster,
            missing_outcome=missing_outcome,
        )  # fmt: skip
        return quantile_effects(self, outcome, q, effect)

    def to_dict(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        return design_facts(self)

    def summary(self) -> Text:
        """The design, its balance and the rows left out, in the words that printing shows."""
        return design_summary(self.to_dict())

"""The table that `compare` returns."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import pandas as pd

from nnmatch.designs.options import DesignOptions
from nnmatch.designs.registry import scheme_of
from nnmatch.diagnostics.balance import arm_moments
from nnmatch.display import plots
from nnmatch.display.export import Grid
from nnmatch.display.table import Table
from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.survival.endpoints import Endpoint
from nnmatch.inputs.arms import Estimand
from nnmatch.inputs.outcome import with_outcome
from nnmatch.inputs.study import Study
from nnmatch.pipeline import Cache, checked_outcome
from nnmatch.results.compare import Trial, other_question, trials
from nnmatch.results.diagnostics import covariate_labels
from nnmatch.results.effects import effects_of
from nnmatch.results.entries import default_schemes, read_entries, refuse_unused
from nnmatch.results.family import jointly
from nnmatch.support.choices import choose
from nnmatch.support.notes import Note, announce, new_notes, remarks, warnings_in
from nnmatch.support.runtime import shows_progress
from nnmatch.support.spelling import brief, some

_COLUMNS = [
    "estimand", "outcome_model", "estimate", "std_error", "conf_low", "conf_high", "weights_alone",
    "max_smd", "ess_treated", "ess_control", "max_weight", "seconds", "same_question", "error",
]  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Table):
    """Schemes side by side, with a row for each, or for each scheme and `arm`.

    Indexing by a scheme's name gives its effect or, with no outcome, its design. Beside the
    estimate and its interval, `to_frame()` has these columns.

    - `weights_alone` is the estimate without the outcome model.
    - `max_smd` is the largest standardized difference that the scheme leaves in any covariate.
    - `ess_treated` and `ess_control` are the arms' effective sizes, and `max_weight` is the largest
      weight over its arm's mean.
    - `same_question` is false, and the row prints with a star, if it is about another population.
    - `error` says why a scheme failed.
    """

    _results: dict[str, Any] = field(kw_only=True)
    _smd: pd.DataFrame = field(kw_only=True)
    _scale: str | None = field(kw_only=True)  # None without an outcome

    def __getitem__(self, name: str) -> Any:
        if name not in self._frame.index:
            names = self._frame.index.unique()
            raise KeyError(f"There is no row {brief(name)}; use one of {some(names)}.")
        if name not in self._results:
            raise KeyError(f"{name} failed: {self._frame['error'][name]}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        """The names of the schemes that ran."""
        return iter(self._results)

    def balance(self) -> Table:
        """Each covariate's standardized difference, before weighting and under each scheme."""
        return Table("Standardized differences", self._smd.round(12), _labels=self._labels)

    def differences(self) -> Table:
        """Whether the schemes' estimates differ by more than chance.

        Returns
        -------
        Table
            Each pair's difference (or ratio), with an interval that allows for the shared data.

        Raises
        ------
        ValueError
            If the comparison has no outcome.
        """
        if self._scale is None:
            raise ValueError("Differences need an outcome; pass one to compare.")
        rows = {}
        for first, second in combinations(self._results, 2):
            pairs = {"": (self[first], self[second])}
            if "arm" in self._frame:
                pairs = {f", {arm}": (self[first][arm], self[second][arm]) for arm in self[first]}
            for arm, effects in pairs.items():
                both = jointly([(e.design, e._analysis, e._contrast) for e in effects])
                rows[f"{first} vs {second}{arm}"] = both.difference(0, 1).row()
        frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("schemes")
        return Table("Differences between schemes", frame, _scale=self._scale)

    def plot(self, ax: Any = None, *, kind: str | None = None) -> Any:
        """Draw the schemes' estimates or their balance.

        Parameters
        ----------
        ax : Matplotlib axes
            Where to draw; a new figure by default.
        kind : "forest" or "love"
            The estimates, or the standardized differences. The default is "forest" if there is an
            outcome.

        Returns
        -------
        Axes
            The Matplotlib axes that were drawn on.
        """
        allowed = ("love",) if self._scale is None else ("forest", "love")
        if choose("kind", kind or allowed[0], allowed) == "love":
            return plots.love(self._labelled(self._smd), ax=ax)
        return plots.forest(self._marked(), scale=str(self._scale), ax=ax)

    def grid(self, for_paper: bool = True) -> Grid:
        """What every format is written from. A paper has no use for the seconds."""
        frame = self._frame.drop(columns="seconds") if for_paper else self._frame
        return Table.grid(replace(self, _frame=frame), for_paper)

    def _marked(self) -> pd.DataFrame:
        frame, names = self._frame, []
        for name, row in frame.iterrows():
            arm = "" if pd.isna(row.get("arm")) else f", {row['arm']}"
            names.append(f"{name}{arm}" if row["same_question"] else f"{name}{arm} *")
        return frame.drop(columns="arm", errors="ignore").set_axis(pd.Index(names, name="scheme"))

    def _printed(self) -> pd.DataFrame:
        frame = self._marked().drop(columns=["same_question", "error"]).dropna(axis=1, how="all")
        return frame.rename(columns={"outcome_model": "model"})


@shows_progress("comparing schemes")
def comparison(
    study: Study,
    design_type: Any,
    schemes: Any,
    options: DesignOptions,
    outcome: Hashable,
    effect: EffectOptions,
) -> Comparison:
    shared = Cache()
    if outcome is not None and not isinstance(outcome, Endpoint):
        study = with_outcome(study, outcome, effect)
        checked_outcome(
            study, outcome, effect, shared
        )  # a mistake in it is the call's, not a row's
    if options.estimand is None and (default := scheme_of(options).estimands[0]) != "ATE":
        options = replace(options, estimand=default)  # every row answers the pairs' question
    entries = read_entries(study, default_schemes(study) if schemes is None else schemes, options)
    refuse_unused(study, entries, options)
    sample, arms = study.sample, study.sample.arms
    estimand = Estimand.of(options.estimand or "ATE", arms)
    units = study.rows.positions[sample.target(estimand) > 0]
    before = arm_moments(sample.covariates, arms, [sample.survey])
    smd = {"before": pd.Series(before.smd(estimand)[0], before.labels)}

    names, rows, lines, ran = [], [], [], {}
    for name, trial in trials(study, entries, outcome, effect, shared):
        if isinstance(trial, ValueError):
            names.append(name)
            rows.append({"error": str(trial), "same_question": True})
            lines.append(f"{name} failed: {trial}")
            continue
        ran[name], question = trial, other_question(trial.plan, study, estimand, units)
        smd[name] = pd.Series(trial.moments.smd(trial.plan.population)[1], trial.moments.labels)
        for arm in range(1, len(arms)):
            names.append(name)
            rows.append(trial.row(arm) | {"arm": arms.labels[arm], "same_question": not question})
        if question:
            lines.append(f"* {name} answers another question: {question}")
    announce(new_notes((note for trial in ran.values() for note in trial.notes), ()))

    columns = _COLUMNS if arms.names else ["arm", *_COLUMNS]
    treatment = study.labels[study.roles.treatment]
    subject = f"Balance on {treatment}"
    if outcome is not None:
        subject = f"Effect of {treatment} on {study.labels[outcome]} ({effect.scale})"
    if not arms.names:
        subject += f", each arm against {arms.labels[0]}"
    return Comparison(
        f"{subject}, by scheme",
        pd.DataFrame(rows, pd.Index(names, name="scheme"), columns),
        (*remarks(study.notes), *lines, *_notes_by_scheme(ran, study)),
        _labels=covariate_labels(study.labels, sample.covariates.encoding),
        _results={name: _result(design_type, trial) for name, trial in ran.items()},
        _smd=pd.DataFrame(smd, before.labels).rename_axis("covariate"),
        _scale=None if outcome is None else effect.scale,
    )


def _result(design_type: Any, trial: Trial) -> Any:
    if trial.analysis is None:
        return design_type.of(trial.plan)
    return effects_of(design_type, [(trial.plan, trial.analysis)], is_list=False, known=trial.notes)


def _notes_by_scheme(ran: dict[str, Trial], study: Study) -> list[str]:
    """Each note once, with the schemes that it is about unless it is about all."""
    schemes_of: dict[Note, list[str]] = {}
    for name, trial in ran.items():
        for note in trial.notes:
            if note.category is not None or note not in study.notes:
                schemes_of.setdefault(note, []).append(name)
    lines = []
    for note, names in schemes_of.items():
        is_of_design = note.category is None and note in ran[names[0]].plan.notes
        about = f"{', '.join(names)}: " if is_of_design or len(names) < len(ran) else ""
        lines.append(f"Warning: {about}{note.text}" if warnings_in([note]) else about + note.text)
    return lines

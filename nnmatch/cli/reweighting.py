"""`reweight`: weights that make one file's rows resemble another's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.loading import check_key, cluster_by_id, complete_rows, write_row_weights
from nnmatch.cli.messages import note, tell
from nnmatch.cli.outputs import Outputs
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.files.header import fold
from nnmatch.files.labels import align
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import File, column_names, read_table, refuse_unused_options
from nnmatch.results.facts import estimate_facts
from nnmatch.support.spelling import some


def reweight(source: Path, target: Path, options: dict[str, Any]) -> None:
    outputs, outcome = Outputs.take(options, [source, target]), options.get("outcome")
    check_key(options, outputs)
    key, clusters = options.get("id"), options.get("cluster", ())
    layout = Layout(**flags.take(options, flags.READING))
    target_layout = replace(
        layout,
        sheet=options.get("target_sheet"),
        skip_rows=options.get("target_skip_rows", ()),
        where=options.get("target_where", ()),
        prefix="target_",
    )
    files = (source, layout), (target, target_layout)
    shared = flags.take(options, flags.RUNNING)
    shared["check_overlap"] = options.get("check_overlap", True)  # off by default in `shift_report`
    matching, model = _given(options, "n_matches", "metric"), _given(options, "outcome_model")
    if model and outcome is None:
        raise ValueError("--outcome-model needs an --outcome; name one, or leave it out.")
    ratio = _ratio(options.get("density_ratio"), matching, shared)

    selectors = [name for name, _ in layout.where + target_layout.where]
    survey = _given(options, "sample_weight", "target_weight")
    others = [outcome, key, *clusters, *selectors, *survey.values()]
    covariates = options.get("covariates") or _shared_columns(*files, others)
    if compared := [name for name in survey.values() if name in covariates]:
        raise ValueError(f"--covariates lists the weights {some(compared)}; remove them there.")
    wanted = Wanted(covariates=covariates, groups=options.get("categorical", ()))
    if unused := [name for name in wanted.groups if name not in covariates]:
        raise ValueError(f"--categorical lists {some(unused)}; add it to --covariates.")
    amounts = () if outcome is None else (outcome,)
    refuse_unused_options([*covariates, *amounts, *survey.values()], *files)
    numbers = (*amounts, *_given(survey, "sample_weight").values())
    groups = (*wanted.groups, *(name for name in clusters if name not in covariates))
    own = replace(wanted, amounts=numbers, groups=groups, identifier=key)
    loaded = read_table(source, own, layout)
    tell(loaded.notes)
    ours = complete_rows(loaded.table, source, options.get("missing"))
    numbers = tuple(_given(survey, "target_weight").values())
    other = read_table(target, replace(wanted, amounts=numbers), target_layout)
    tell(other.notes)
    theirs = complete_rows(other.table, target, options.get("missing"))
    tell(align(ours, theirs, wanted.groups, layout.keep_case))

    names = list(covariates)
    tables = {"sample_weight": ours, "target_weight": theirs}
    shared |= {role: tables[role][name] for role, name in survey.items()}
    shift = nnmatch.shift_report(ours[names], theirs[names], density_ratio=ratio, **shared)
    if outcome is not None:
        cluster_by_id(ours, loaded.identifiers, layout, options)
        model |= _given(options, "cluster")
    means = [
        nnmatch.target_mean(
            ours, theirs, outcome=name, covariates=names, **matching, **model, **shared
        )
        for name in amounts
    ]

    def show() -> None:
        if options.get("json"):
            show_json(_facts(shift, means) | {"n_source": len(ours), "n_target": len(theirs)})
        else:
            show_text(shift, *means)

    kept = pd.Series(True, ours.index)
    outputs.deliver(show, weights=lambda path: write_row_weights(shift.weights, kept, loaded, path))


def _given(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _ratio(name: str | None, matching: dict[str, Any], shared: dict[str, Any]) -> Any:
    if not matching:
        return name or "auto"
    if name not in (None, "matching"):
        raise ValueError("--n-matches and --metric are for --density-ratio matching alone.")
    return nnmatch.MatchingDensityRatio(**matching, **_given(shared, "n_jobs", "progress"))


def _shared_columns(source: File, target: File, others: list[str | None]) -> tuple[str, ...]:
    allowed = set(map(fold, column_names(*target))) - set(map(fold, filter(None, others)))
    names = tuple(dict.fromkeys(name for name in column_names(*source) if fold(name) in allowed))
    if not names:
        raise ValueError(
            "The files share no column names; give each a header, with the same names."
        )
    note(f"Comparing the columns that both files have: {some(names, 25)}. See --covariates.")
    return names


def _facts(shift: Any, means: list[Any]) -> dict[str, Any]:
    facts = estimate_facts(means[0]._estimate) if means else {}
    summary = ("method", "kl_divergence", "effective_sample_size", "uncovered_share", "notes")
    return facts | {name: getattr(shift, name) for name in summary} | {"columns": records(shift)}

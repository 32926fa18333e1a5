"""The table's rows that a design uses, with what the design adds to them."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from nnmatch.pipeline import Plan
from nnmatch.support.spelling import advice, some


def set_labels(plan: Plan) -> pd.Series | None:
    if (sets := plan.weighting.sets) is None:
        return None
    labels = plan.study.rows.series(sets.codes + 1, "set", 0).astype("Int64")
    return labels.mask(labels == 0)


def matched_data(plan: Plan, prefix: str, table: pd.DataFrame | None = None) -> pd.DataFrame:
    """`table` has the study's rows, and perhaps more of their columns."""
    rows, model, sets = plan.study.rows, plan.weighting.propensity, set_labels(plan)
    rows.require_memory("matched_data()")
    table, weights = rows.table if table is None else table, plan.weighting.weights
    score = model.score if model is not None and len(model.chances) == 2 else np.nan
    values = (
        rows.on_input_rows(weights),
        pd.array([pd.NA] * len(table), "Int64") if sets is None else sets.array,
        rows.on_input_rows(score, np.nan),
    )
    names = new_columns(table.columns, prefix, plan.options.propensity)
    return table.assign(**dict(zip(names, values, strict=False))).take(rows.positions[weights > 0])


def new_columns(existing: Collection[Hashable], prefix: str, given_scores: Hashable) -> list[str]:
    """Scores that were given under the last of these names are there already."""
    names = [f"{prefix}{name}" for name in ("weight", "set", "propensity")]
    if given_scores == names[-1]:
        names.pop()
    if taken := [name for name in names if name in existing]:
        remedy = advice(in_python="prefix='match_'", on_command_line="--matched-prefix match_")
        raise ValueError(
            f"The table already has {some(taken)}; rename it, or give the new columns a prefix, "
            f"as in {remedy}."
        )
    return names

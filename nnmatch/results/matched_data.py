"""The table's rows that a design uses, with what the design adds to them."""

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
    has_score = model is not None and len(model.chances) == 2
    added = {
        f"{prefix}weight": rows.on_input_rows(weights),
        f"{prefix}set": pd.array([pd.NA] * len(table), "Int64") if sets is None else sets.array,
    }
    if plan.options.propensity != f"{prefix}propensity":  # or it is there already
        score = model.score if model is not None and has_score else np.nan
        added[f"{prefix}propensity"] = rows.on_input_rows(score, np.nan)
    if taken := [name for name in added if name in table.columns]:
        remedy = advice(in_python="prefix='match_'", on_command_line="--matched-prefix match_")
        raise ValueError(
            f"The table already has {some(taken)}; rename it, or give the new columns a prefix, "
            f"as in {remedy}."
        )
    return table.assign(**added).take(rows.positions[weights > 0])

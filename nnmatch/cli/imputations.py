"""Multiple imputation, for `effect`: `--missing impute` and `--pool`."""

from typing import Any

import pandas as pd

import nnmatch
from nnmatch.cli.loading import Options
from nnmatch.cli.outputs import Outputs
from nnmatch.imputation import MAX_IMPUTATIONS
from nnmatch.inputs.fields import Field
from nnmatch.support.spelling import brief, option


def check_imputation(options: Options, outputs: Outputs) -> None:
    """Refuse before the work starts."""
    imputes, pools = options.get("missing") == "impute", "pool" in options
    if imputes and pools:
        raise ValueError(
            "--pool is for a file that is imputed already; leave out --missing impute."
        )
    for name in ("weights", "pairs", "matched"):
        if (imputes or pools) and name in outputs.paths:
            raise ValueError(
                f"Each imputation has a design of its own, so {option(name)} has no one table to "
                "write; leave it out."
            )


def estimate(table: pd.DataFrame, options: Options) -> Any:
    """The effect; with --pool, over the imputations that are stacked in the table."""
    if (name := options.pop("pool", None)) is None:
        return nnmatch.estimate_effect(table, **options)
    codes, labels = Field(table[str(name)]).levels
    if (codes < 0).any() or not 2 <= len(labels) <= MAX_IMPUTATIONS:
        raise ValueError(
            f"--pool {brief(name)} must number 2 to {MAX_IMPUTATIONS:,} imputations, without gaps; "
            f"it has {len(labels):,} values and {(codes < 0).sum():,} gaps."
        )
    fits = []
    for code, label in enumerate(labels):
        try:
            fits.append(nnmatch.estimate_effect(table[codes == code], **options))
        except ValueError as error:
            raise ValueError(f"In the rows where {brief(name)} is {label}: {error}") from error
    return nnmatch.pool(fits)

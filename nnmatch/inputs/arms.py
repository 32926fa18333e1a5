"""The treatment's levels."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from nnmatch.inputs.columns import yes_or_no
from nnmatch.support.spelling import brief, some


def treated_level(name: Any, labels: list[Any], treated: Any) -> int:
    """Which of a treatment's two labels is the treated one."""
    if len(labels) < 2:
        raise ValueError(
            f"The treatment {brief(name)} has only the value {some(labels) or 'missing'} in the "
            "rows used, so one arm is empty; both treated and control rows are needed."
        )
    if len(labels) > 2:
        raise ValueError(
            f"The treatment {brief(name)} has {len(labels):,} values ({some(labels)}); "
            "keep the rows of two of them, or recode it as 0/1."
        )
    if treated is None:
        meanings = yes_or_no(labels)
        if meanings is None or meanings[0] == meanings[1]:
            raise ValueError(
                f"The treatment {brief(name)} has the values {some(labels)}, not 0/1; "
                f"say which is treated, as in treated={brief(labels[1])}."
            )
        return meanings.index(True)
    if not isinstance(treated, Hashable) or treated is pd.NA or treated not in labels:
        raise ValueError(
            f"treated={brief(treated)} is not a value of {brief(name)}; use one of {some(labels)}."
        )
    return labels.index(treated)

"""`effect --scheduler`: a Parquet folder on a Dask cluster."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.loading import Options, resolve_values, wanted_columns
from nnmatch.cli.messages import tell
from nnmatch.cli.printing import show_json, show_text
from nnmatch.files import parquet
from nnmatch.files.records import Layout
from nnmatch.files.subset import conditions, left_out_note, meant_levels, rows_holding
from nnmatch.files.table import naming
from nnmatch.support.spelling import option


def effect(folder: Path, options: Options) -> None:
    address, as_json = options.pop("scheduler"), options.pop("json", False)
    allowed = conditions(options.pop("where", ()))
    in_memory = flags.READING + flags.UNIT + flags.EFFECT_OUTPUT + flags.WEIGHTS + flags.PAIRS
    in_memory += flags.IMPUTATION + flags.VARIATION + flags.TABLE + flags.EFFECT_PAPER
    if refused := ", ".join(map(option, flags.take(options, in_memory))):
        raise ValueError(f"{refused} cannot be used with --scheduler; leave out one or the other.")
    try:
        import dask.dataframe as dd
        from dask.distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask; in a clone, run: pip install '.[dask]'") from None
    wanted = wanted_columns(options)
    names = list(dict.fromkeys([*wanted.names, *allowed]))
    with naming(folder):
        spelled = dict(zip(names, parquet.spellings(folder, names, Layout()), strict=True))
        categories = parquet.categories(folder)
    if declared := [name for name in wanted.covariates if spelled[name] in categories]:
        options["categorical"] = tuple(dict.fromkeys([*options.get("categorical", ()), *declared]))
    with Client(address):  # type: ignore[no-untyped-call]
        # Workers have their own working directories. Beside a gap, long keys must not be floats.
        data = dd.read_parquet(
            str(folder.resolve()),
            columns=list(spelled.values()),
            index=False,
            arrow_to_pandas={"integer_object_nulls": True},
        )
        data = _subset(data.rename(columns={own: name for name, own in spelled.items()}), allowed)
        resolve_values(options, lambda name: _distinct(data[name]))
        fit = nnmatch.estimate_effect(data, **options)
        if as_json:
            show_json(fit.to_dict())
        else:
            show_text(fit.summary())


def _subset(data: Any, allowed: dict[str, list[str]]) -> Any:
    if not allowed:
        return data
    levels = meant_levels(allowed, lambda name: _distinct(data[name]), "where")
    # Dask's own filters go wrong when it fuses partitions, so each one is filtered by itself.
    kept = data.map_partitions(lambda part: part[rows_holding(part, levels)], meta=data)
    n_kept, n_rows = (int(np.sum(frame.map_partitions(len).compute())) for frame in (kept, data))
    tell([left_out_note(n_kept, n_rows, "where")])
    return kept


def _distinct(column: Any) -> pd.Series:
    return pd.Series(column.drop_duplicates(split_out=1).compute())

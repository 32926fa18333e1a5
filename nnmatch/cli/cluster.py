"""`effect --scheduler`: a Parquet folder on a Dask cluster."""

from pathlib import Path
from typing import Any

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.printing import show_json, show_text
from nnmatch.cli.studies import wanted_columns
from nnmatch.designs.options import MATCHING
from nnmatch.files import parquet
from nnmatch.files.records import Layout
from nnmatch.files.table import naming
from nnmatch.support.spelling import flag_of


def effect(folder: Path, options: dict[str, Any]) -> None:
    address, as_json = options.pop("scheduler"), options.pop("json", False)
    if options.pop("scheme", MATCHING).lower() != MATCHING:
        raise ValueError("Only matching runs on a cluster; leave out --scheme or --scheduler.")
    in_memory = flags.READING + flags.EFFECT_OUTPUT + flags.WEIGHTS + flags.PAIRS
    if refused := ", ".join(map(flag_of, flags.take(options, in_memory))):
        raise ValueError(f"{refused} cannot be used with --scheduler; leave out one or the other.")
    try:
        import dask.dataframe as dd
        from dask.distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask; run: pip install 'nnmatch[dask]'") from None
    names = wanted_columns(options).names
    with naming(folder):
        spelled = parquet.spellings(folder, names, Layout())
    with Client(address):  # type: ignore[no-untyped-call]
        # Workers have their own working directories.
        data = dd.read_parquet(str(folder.resolve()), columns=spelled)
        data = data.rename(columns=dict(zip(spelled, names, strict=True)))
        if "treated" in options:
            options["treated"] = _typed(options["treated"], data[options["treatment"]].dtype)
        try:
            fit = nnmatch.estimate_effect(data, **options)
        except ValueError as error:
            remedy = str(error).replace("load the data with .compute()", "run without --scheduler")
            raise ValueError(remedy) from error
        if as_json:
            show_json(fit.to_dict())
        else:
            show_text(fit.summary())


def _typed(text: str, dtype: Any) -> Any:
    """The treated value in its column's type. Text that does not fit is left to be refused."""
    kind = getattr(dtype, "kind", "O")
    if kind == "b":
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    is_number = text.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(text) if kind in "iuf" and is_number else text

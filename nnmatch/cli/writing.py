"""Writing weights and pairs so that they join back to the user's rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from nnmatch.cli.messages import note
from nnmatch.files.header import tidy
from nnmatch.support.atomic import replacing
from nnmatch.support.spelling import brief, flag_of

_SHEET_ROWS = 1_048_575
# A spreadsheet runs a cell that starts like this, unless it is just a signed number.
_FORMULA = re.compile(r"(?![-+][\d.]+\Z)(?:\s*[=+\-@]|[\t\r])")


@dataclass(frozen=True)
class Outputs:
    """Where to write, and the column to copy there."""

    weights: Path | None
    pairs: Path | None
    report: Path | None
    id: str | None

    @classmethod
    def take(cls, options: dict[str, Any], inputs: Iterable[Path]) -> "Outputs":
        paths = {name: options.pop(name, None) for name in ("weights", "pairs", "report")}
        _check_paths(inputs, paths)
        if "id" in options and not (paths["weights"] or paths["pairs"]):
            raise ValueError("--id is for written tables; add --weights, or leave it out.")
        return cls(**paths, id=options.pop("id", None))


def _check_paths(inputs: Iterable[Path], outputs: dict[str, Path | None]) -> None:
    """Refuse before the work starts, so that a slip costs neither time nor data."""
    given = {flag_of(name): path for name, path in outputs.items() if path is not None}
    for source in inputs:
        for flag, path in given.items():
            parts = source.rglob("*") if source.is_dir() else [source]
            if source.resolve() in path.resolve().parents or any(_same(path, p) for p in parts):
                raise ValueError(
                    f"{flag} would write over the input {source}; choose another path."
                )
    for (first, one), (second, other) in combinations(given.items(), 2):
        if _same(one, other):
            raise ValueError(f"{first} and {second} name the same file; give each its own.")
    for flag, path in given.items():
        if not path.resolve().parent.is_dir():
            raise ValueError(f"The folder of {flag} {path} does not exist; create it first.")
        if flag != "--report" and _ending(path) not in _WRITERS:
            raise ValueError(f"{flag} {path} must end in one of {', '.join(_WRITERS)}.")


def write_weights(columns: pd.DataFrame, identifiers: pd.Series | None, path: Path) -> None:
    """`row`, the identifier if there is one, then the columns."""
    table = columns.rename_axis("row").reset_index()
    if identifiers is not None:
        name = str(identifiers.name)
        table.insert(1, f"id_{name}" if name in table else name, _typed(identifiers).array)
    _write(table, path)


def write_pairs(pairs: pd.DataFrame, identifiers: pd.Series | None, path: Path) -> None:
    table = pd.DataFrame({f"{side}_row": pairs[side] for side in ("unit", "match")})
    if identifiers is not None:
        for side in ("unit", "match"):
            table[f"{side}_id"] = _typed(identifiers).loc[pairs[side]].array
    _write(table.join(pairs[["distance", "weight"]]), path)


def check_identifiers(identifiers: pd.Series | None) -> None:
    if identifiers is not None and (repeats := int(identifiers.duplicated().sum())):
        note(
            f"--id {brief(identifiers.name)} repeats in {repeats:,} rows; join on `row` instead.",
            "Warning",
        )


def _write(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        _WRITERS[_ending(path)](table, draft)


def _same(one: Path, other: Path) -> bool:
    # Only `samefile` sees hard links, and only `resolve` works before a file exists.
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()


def _ending(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def _typed(identifiers: pd.Series) -> pd.Series:
    """One type for the column: a workbook's whole numbers as integers, and mixtures as text."""
    column = identifiers.infer_objects()
    if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**63)).all():
        return column.astype("int64")
    if column.dtype.kind in "iuf":
        return column
    return column.astype(object).fillna("").map(lambda c: c if isinstance(c, str) else tidy(c))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_text(table: pd.DataFrame, path: Path) -> None:
    texts = {name: table[name].map(_inert) for name in table.select_dtypes(exclude="number")}
    table = table.assign(**{str(name): column for name, column in texts.items()})
    table.rename(columns=_inert).to_csv(
        path, index=False, sep="\t" if _ending(path).startswith(".tsv") else ","
    )


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(table) > _SHEET_ROWS:
        raise ValueError(
            f"{len(table):,} rows do not fit in a sheet, which holds {_SHEET_ROWS:,}; "
            "write .csv or .parquet."
        )
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, table.columns)
        for number, row in enumerate(table.itertuples(index=False), 1):
            sheet.write_row(number, 0, map(_sheet_cell, row))


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, int) and abs(cell) >= 10**15:
        return str(cell)  # a sheet's numbers keep 15 digits
    return None if pd.isna(cell) else cell


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], _write_text),
    ".xlsx": _write_workbook,
    ".parquet": lambda table, path: table.to_parquet(path, index=False),
    ".dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
}

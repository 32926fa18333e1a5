"""Stata, SPSS and SAS files. Their missing codes, system and user-defined, arrive as gaps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyreadstat

from nnmatch.files.header import Row, locate
from nnmatch.files.records import Cells, Layout, numbered
from nnmatch.support.spelling import option

OPTIONS = ("encoding", "numeric")
_READERS: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def header(path: Path, layout: Layout) -> Row:
    return list(_load(path, layout, metadataonly=True)[1].column_names)


def read(path: Path, names: Sequence[str], layout: Layout) -> Cells:
    heads = header(path, layout)
    spelled = [heads[j] for j in locate(heads, names, layout.duplicate_columns).values()]
    frame, about = _load(path, layout, usecols=spelled)

    def renamed(by_column: dict[str, Any]) -> dict[str, Any]:
        pairs = zip(names, map(by_column.get, spelled), strict=True)
        return {name: found for name, found in pairs if found}

    return Cells(
        numbered(frame[spelled].set_axis(list(names), axis=1)),
        value_labels=renamed(about.variable_value_labels),
        variable_labels=renamed(about.column_names_to_labels),
    )


def _load(path: Path, layout: Layout, **options: Any) -> Any:
    try:
        return _READERS[path.suffix.lower()](str(path), encoding=layout.encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ValueError(
            f"this is not a readable {path.suffix} file ({error}); save it again or, if its text "
            f"is at fault, pass {option('encoding')}."
        ) from None

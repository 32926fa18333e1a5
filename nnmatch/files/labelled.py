"""Stata and SPSS files. Their missing codes, system and user-defined, arrive as gaps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyreadstat

from nnmatch.files.header import Row, locate
from nnmatch.files.records import Cells, Layout, numbered

FLAGS = ("encoding", "numeric")


def header(path: Path, layout: Layout) -> Row:
    return list(_load(path, layout, metadataonly=True)[1].column_names)


def read(path: Path, names: Sequence[str], layout: Layout) -> Cells:
    heads = header(path, layout)
    spelled = [heads[j] for j in locate(heads, names, layout.duplicate_columns).values()]
    frame, about = _load(path, layout, usecols=spelled)
    labels = {
        name: about.variable_value_labels[own]
        for name, own in zip(names, spelled, strict=True)
        if own in about.variable_value_labels
    }
    return Cells(numbered(frame[spelled].set_axis(list(names), axis=1)), value_labels=labels)


def _load(path: Path, layout: Layout, **options: Any) -> Any:
    reader: Any = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        return reader(str(path), encoding=layout.encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ValueError(
            f"this is not a readable Stata or SPSS file ({error}); save it again or, if its text "
            "is at fault, pass --encoding."
        ) from None

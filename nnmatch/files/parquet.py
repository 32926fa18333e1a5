"""A Parquet file, or a folder of them."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from nnmatch.files.header import Row, locate
from nnmatch.files.records import Cells, Layout, numbered
from nnmatch.inputs.arrow import declared_categories, from_arrow

OPTIONS = ("numeric",)


def header(path: Path, layout: Layout) -> Row:
    if not (names := list(pq.ParquetDataset(path).schema.names)):
        raise ValueError("this folder holds no Parquet files; name a file, or a folder of them.")
    # An index without a name is pandas' bookkeeping, and no column of the user's.
    return [name for name in names if not name.startswith("__index_level_")]


def categories(path: Path) -> set[str]:
    return declared_categories(pq.ParquetDataset(path).schema)


def spellings(path: Path, names: Sequence[str], layout: Layout) -> list[str]:
    """The names as the file has them."""
    heads = header(path, layout)
    return [heads[j] for j in locate(heads, names, layout.duplicate_columns).values()]


def read(path: Path, names: Sequence[str], layout: Layout) -> Cells:
    table = pq.read_table(path, columns=spellings(path, names, layout))
    return Cells(numbered(from_arrow(table).set_axis(list(names), axis=1)))

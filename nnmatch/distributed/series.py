"""Values on the workers, as a Dask series that lines up with the user's frame row for row.

Dask may fuse the frame's partitions differently in each computation, and it aligns unrelated series
by a shuffle that scrambles rows with equal index labels. So the series is derived from the frame
itself: each of its partitions counts its way to the stored values, and checks them by a hash.
"""

from typing import Any

import numpy as np
import pandas as pd
lazy from distributed import Future, worker_client

from nnmatch.inputs.fields import Fields
from nnmatch.support.arrays import Ints
from nnmatch.support.blocks import Store, add_up, per_row, stored


def series_on(frame: Any, table: Store, values: Any, name: str, dtype: Any) -> Any:
    """`table` has some of the frame's columns, and `values` one for each of its rows."""
    lengths, (names, *_) = add_up(lambda part: ([len(part)], [list(part.columns)]), table)
    names = [column for column in names if column in frame.columns]
    keyed: Any = stored(
        per_row(lambda part, own: pd.Series(own, _hashes(part[names])), table, values)
    )
    store = _Stored(keyed.parts, np.cumsum(lengths), name, dtype)
    used = frame[names]
    counted = used.map_partitions(_ones, meta=("count", "int64")).cumsum()
    return used.map_partitions(store.at, counted, meta=(name, dtype))


class _Stored:
    """Futures of series, indexed by the hashes of their rows. Workers get only their keys."""

    def __init__(self, futures: Any, ends: Ints, name: str, dtype: Any) -> None:
        self.futures, self.keys = futures, [future.key for future in futures]
        self.ends, self.name, self.dtype = ends, name, dtype

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"futures": None}

    def at(self, partition: pd.DataFrame, counted: pd.Series) -> pd.Series:
        if partition.empty:
            return pd.Series([], partition.index, self.dtype, self.name)
        start, stop = int(counted.iloc[0]) - 1, int(counted.iloc[-1])
        first, last = self.ends.searchsorted([start, stop - 1], side="right")
        with worker_client() as client:
            futures: list[Any] = [Future(key, client) for key in self.keys[first : last + 1]]
            keyed = client.submit(pd.concat, futures, pure=False).result()
        offset, hashes = self.ends[first - 1] if first else 0, _hashes(partition)
        own = keyed.iloc[start - offset : stop - offset]
        if not np.array_equal(own.index, hashes):
            # The rows came in another order. Equal rows have equal values.
            own = keyed[~keyed.index.duplicated()].reindex(hashes)
            if not np.isin(hashes, keyed.index).all():
                raise ValueError("The table has changed since the estimate; estimate it again.")
        return pd.Series(own.to_numpy(self.dtype), partition.index, name=self.name)


def _ones(partition: pd.DataFrame) -> pd.Series:
    return pd.Series(1, partition.index, np.int64, "count")


def _hashes(table: pd.DataFrame) -> Any:
    """Of what each row means, since fusing partitions can change the columns' types."""
    columns = [
        field.numbers if field.holds_numbers else _texts(*field.levels)
        for field in Fields.of(table)
    ]
    return pd.util.hash_pandas_object(
        pd.DataFrame(dict(enumerate(columns))), index=False
    ).to_numpy()


def _texts(codes: Ints, labels: list[Any]) -> Any:
    return pd.util.hash_array(np.array([*map(str, labels), ""], object))[codes]

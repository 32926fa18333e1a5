"""The active Dask cluster, as three operations: map, reduce and exchange."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from nnmatch.distributed.mail import pack, unpack
from nnmatch.support.choices import whole_number

Parts = Sequence[Any]  # one future, delayed call or plain value per partition
Step = Callable[..., Any]

_FAN_IN = 8
# Of a thread's memory. Dask starts tasks until a worker is 80% full, and kills it at 95%.
_WORKING_SHARE = 0.25
_FEWEST_ROWS, _MOST_ROWS = 10_000, 2_000_000


class Cluster:
    def __init__(self) -> None:
        try:
            from distributed import get_client

            self._client: Any = get_client()
        except ImportError, ValueError:
            raise ValueError(
                "A Dask DataFrame needs an active dask.distributed Client. Install the dask extra, "
                "run `from dask.distributed import Client`, then `client = Client()` for this "
                "machine or `Client(address)` for a scheduler; or load the data with .compute()."
            ) from None

    def fewest_cells(self) -> int:
        """Enough to occupy every thread."""
        threads = sum(self._client.nthreads().values())
        return _setting("nnmatch.min-cells", max(2 * threads, 2))

    def capacity(self, bytes_per_row: int) -> int:
        """The rows that one task can work on, on the worker with the least memory per thread."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        memory = min(
            (w["memory_limit"] / w["nthreads"] for w in workers if w["memory_limit"]), default=2e9
        )
        rows = np.clip(_WORKING_SHARE * memory / bytes_per_row, _FEWEST_ROWS, _MOST_ROWS)
        return _setting("nnmatch.rows-per-cell", int(rows))

    def partitions(self, frame: Any, columns: Sequence[Hashable]) -> list[Any]:
        """Futures of some columns. Dask may fuse partitions, but it keeps the rows' order."""
        return list(self._client.compute(frame[list(columns)].to_delayed()))

    def map(self, step: Step, *inputs: Parts) -> list[Any]:
        """Futures of `step` on each partition of the inputs."""
        return list(self._client.map(step, *map(list, inputs), pure=False))

    def merged(self, step: Step, *inputs: Parts, merge: Step = operator.add) -> Any:
        """A future of the results of `step`, merged in a tree on the workers."""
        return self._client.submit(reduce, merge, self._few(step, inputs, merge), pure=False)

    def reduce(self, step: Step, *inputs: Parts, merge: Step = operator.add) -> Any:
        return reduce(merge, self._client.gather(self._few(step, inputs, merge)))

    def _few(self, step: Step, inputs: Sequence[Parts], merge: Step) -> list[Any]:
        level = self.map(step, *inputs)
        while len(level) > _FAN_IN:
            groups = [level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN)]
            level = self.map(partial(reduce, merge), groups)
        return level

    def exchange(
        self, send: Step, senders: list[Parts], receive: Step, receivers: list[Parts]
    ) -> list[Any]:
        """Futures of `receive` on each receiver's mail, and its inputs. `send` yields orders."""
        packed = lazily(partial(pack, send), *senders)
        sent = dd.from_delayed(packed, pack(lambda: []), verify_meta=False)
        delivered = sent.set_index("to", divisions=list(range(len(receivers[0]) + 1)))
        received = lazily(partial(unpack, receive), delivered.to_delayed(), *receivers)
        return list(self._client.compute(received))


def columns_of(frame: Any, name: str) -> pd.Index:
    if not isinstance(frame, dd.DataFrame):
        raise ValueError(
            f"{name} must be a Dask DataFrame to run on a cluster, not a {type(frame).__name__}; "
            "convert it with dask.dataframe.from_pandas or from_dask_array."
        )
    columns: pd.Index = frame.columns
    return columns


def lazily(step: Step, *inputs: Parts) -> list[Any]:
    task = delayed(step, pure=False)
    return [task(*arguments) for arguments in zip(*inputs, strict=True)]


def _setting(key: str, default: int) -> int:
    return whole_number(key, dask.config.get(key, default), 1)

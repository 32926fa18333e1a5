"""What workers send each other. A parcel travels as one binary value in a data frame, which Dask
shuffles far faster than as many rows."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nnmatch.support.arrays import Floats, Ints


class Order(NamedTuple):
    """Some columns of a table, to be sent."""

    to: int
    table: Floats
    columns: Ints
    sender: int = 0  # where the receiver needs to know
    arm: int = 0


class Parcel(NamedTuple):
    """What an order became on arrival."""

    table: Floats
    sender: int
    arm: int


Orders = Iterator[Order]
Mail = list[Parcel]


def by_receiver(receivers: Floats | Ints, table: Floats) -> Orders:
    """Orders for a table whose columns each have their own receiver."""
    order = np.argsort(receivers, kind="stable")
    for columns in np.split(order, np.flatnonzero(np.diff(receivers[order])) + 1):
        if len(columns):
            yield Order(int(receivers[columns[0]]), table, columns)


def side_by_side(mail: Mail, height: int) -> Floats:
    return np.hstack([np.empty((height, 0)), *(parcel.table for parcel in mail)])


def senders_of(mail: Mail) -> Ints:
    """For each column of `side_by_side`."""
    senders = np.array([parcel.sender for parcel in mail], np.int32)
    return senders.repeat([parcel.table.shape[1] for parcel in mail])


def pack(send: Callable[..., Iterable[Order]], *arguments: Any) -> pd.DataFrame:
    orders = [order for order in send(*arguments) if len(order.columns)]
    facts = np.array([(to, len(table), *origin) for to, table, _, *origin in orders], np.int64)
    ends = np.cumsum([0, *(len(order.table) * len(order.columns) for order in orders)])
    numbers = np.empty(ends[-1])
    for order, room in zip(orders, np.split(numbers, ends[1:]), strict=False):
        # Only in this mode does NumPy write straight into `out`.
        order.table.take(order.columns, 1, room.reshape(len(order.table), -1), mode="clip")
    buffers = [None, pa.py_buffer(ends * numbers.itemsize), pa.py_buffer(numbers)]
    contents = pa.Array.from_buffers(pa.large_binary(), len(orders), buffers)
    columns = dict(zip(("to", "height", "sender", "arm"), facts.reshape(-1, 4).T, strict=True))
    return pd.DataFrame(columns | {"table": pd.arrays.ArrowExtensionArray(contents)}, copy=False)


def unpack(receive: Callable[..., Any], sent: pd.DataFrame, *arguments: Any) -> Any:
    contents, facts = pa.array(sent["table"].array), sent[["height", "sender", "arm"]].to_numpy()
    mail = [
        Parcel(np.frombuffer(content.as_buffer()).reshape(height, -1), sender, arm)
        for content, (height, sender, arm) in zip(contents, facts.tolist(), strict=True)
    ]
    return receive(sorted(mail, key=attrgetter("sender")), *arguments)

"""What tables and plots call a column. The labels travel with the table, in `attrs["labels"]`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from nnmatch.inputs.tables import is_distributed, require_columns
from nnmatch.support.spelling import brief, option


class Labels(dict[Hashable, str]):
    """A column that has no label goes by its name."""

    def __missing__(self, name: Hashable) -> str:
        labelled = getattr(name, "labelled", None)  # such as a risk by a time, from two columns
        return str(name if labelled is None else labelled(self))

    def of(self, names: Iterable[Hashable]) -> Labels:
        """A result keeps only those of the columns that it used."""
        return Labels({name: self[name] for name in names if name in self})


def labels_of(table: pd.DataFrame) -> Labels:
    """Columns that would go by the same words have their names added, to tell them apart."""
    given = {name: text for name, text in stored_labels(table).items() if text.strip()}
    uses = Counter(given.get(name, str(name)) for name in table.columns) if given else Counter()
    return Labels({n: f"{text} ({n})" if uses[text] > 1 else text for n, text in given.items()})


def stored_labels(table: pd.DataFrame) -> dict[Hashable, str]:
    stored = table.attrs.get("labels")
    if not isinstance(stored, Mapping):  # `attrs` is the user's, who may mean something else by it
        return {}
    return {n: text for n, text in stored.items() if n in table.columns and isinstance(text, str)}


def with_labels(table: Any, labels: Any) -> Any:
    """The table with these labels laid over its own. The user's table is left as it is."""
    if labels is None:
        return table
    if is_distributed(table):
        raise ValueError(f"{option('labels')} needs a table in memory; leave it out.")
    if not isinstance(labels, Mapping) or not all(isinstance(t, str) for t in labels.values()):
        raise ValueError(
            f"{option('labels')} must map column names to text, as in {{'age': 'Age, years'}}, "
            f"not {brief(labels)}."
        )
    require_columns(table.columns, "labels", labels)
    labelled = table.copy(deep=False)
    labelled.attrs = table.attrs | {"labels": stored_labels(table) | dict(labels)}
    return labelled

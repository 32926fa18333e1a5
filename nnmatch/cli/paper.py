"""The tables for a paper: Table 1, the flow of rows, and a 0/1 outcome's risks."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from nnmatch.cli.loading import Options
from nnmatch.cli.outputs import Outputs, Writer
from nnmatch.display.flow import FLOW_ENDINGS
from nnmatch.display.table import ENDINGS, check_ending
from nnmatch.support.spelling import option

_ENDINGS = {"table": ENDINGS, "table_one": ENDINGS, "flow": FLOW_ENDINGS, "risks": ENDINGS}


def check_tables(options: Options, outputs: Outputs) -> None:
    """Refuse before the work starts the tables that could not be made after it."""
    # Without an outcome, --extra also adds to the table of balance.
    has_outcome = "outcome" in options or "time" in options
    only_for_table_one = ("extra", "median") if has_outcome else ("median",)
    for name in only_for_table_one:
        if name in options and "table_one" not in outputs.paths:
            raise ValueError(f"{option(name)} is for Table 1; add --table-one, or leave it out.")
    has_several = isinstance(options.get("outcome"), list)
    for name in _ENDINGS.keys() & outputs.paths.keys():
        check_ending(outputs.paths[name], _ENDINGS[name])
        if (
            has_several
            and name != "table"
            and (name == "risks" or options.get("missing_outcome") == "drop")
        ):
            raise ValueError(f"Each outcome has its own {option(name)}; give one --outcome.")


@dataclass(frozen=True)
class Tables:
    """What the options say of Table 1."""

    extra: tuple[str, ...]
    median: tuple[str, ...]

    @classmethod
    def take(cls, options: Options, table: pd.DataFrame) -> Tables:
        """--categorical can name an --extra column, which the design does not know."""
        extra, declared = options.pop("extra", ()), options.get("categorical", ())
        used = (*options.get("covariates", ()), *options.get("adjust", ()))
        if codes := [name for name in declared if name in extra and name not in used]:
            options["categorical"] = tuple(name for name in declared if name not in codes)
            table[codes] = table[codes].astype("category")
        return cls(extra, options.pop("median", ()))

    def writers(self, result: Any) -> dict[str, Writer]:
        """For a design, or for an effect."""

        def design() -> Any:
            """Imputations have one each, so their pooled effect makes the tables."""
            return result if hasattr(result, "table_one") else result.design

        return {
            "table_one": lambda path: design().table_one(**vars(self)).save(path),
            "flow": lambda path: design().flow().save(path),
            "risks": lambda path: result.risks().save(path),
        }

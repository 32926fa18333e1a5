"""How the effect varies, for `effect`: `--by`, `--curve` and their plots."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nnmatch.cli import flags
from nnmatch.cli.loading import Options
from nnmatch.cli.outputs import Outputs, Writer
from nnmatch.cli.printing import records
from nnmatch.display.axes import save_plot
from nnmatch.support.spelling import option

_NEEDS = {"at": "curve", "knots": "curve", "curve_plot": "curve", "by_plot": "by"}


def check_variation(options: Options, outputs: Outputs) -> None:
    """Refuse before the work starts."""
    for name, needed in _NEEDS.items():
        if (name in options or name in outputs.paths) and needed not in options:
            raise ValueError(f"{option(name)} needs {option(needed)}; add it, or leave this out.")
    if "curve" in options and "reference" in options:
        raise ValueError(
            "--curve compares two arms; choose their rows with --where, and name the treated one "
            "with --treated in place of --reference."
        )
    for name in sorted(outputs.paths.keys() & _NEEDS):
        if isinstance(options["outcome"], list):
            raise ValueError(f"{option(name)} is about one outcome; give one --outcome.")
        outputs.check_image(name)


@dataclass
class Variation:
    """What was asked for, and each outcome's tables as far as they have been estimated."""

    asked: Options
    found: dict[str, list[Any]] = field(default_factory=lambda: {"subgroups": [], "curve": []})

    @classmethod
    def take(cls, options: Options) -> Variation:
        return cls(flags.take(options, flags.VARIATION))

    def estimate(self, by_outcome: list[Any], *, plots_subgroups: bool) -> None:
        asked = self.asked
        for fit in by_outcome:
            if by := list(asked.get("by", ())):
                columns = by if len(by) > 1 or plots_subgroups else by[0]
                self.found["subgroups"].append(fit.by(columns))
            if "curve" in asked:
                at = sorted(asked["at"]) if "at" in asked else None
                self.found["curve"].append(fit.curve(asked["curve"], at, knots=asked.get("knots")))

    @property
    def tables(self) -> Iterator[Any]:
        return (table for tables in self.found.values() for table in tables)

    def added_to(self, facts: dict[str, Any]) -> dict[str, Any]:
        for name, tables in self.found.items():
            for of_outcome, table in zip(facts.get("outcomes", [facts]), tables, strict=False):
                of_outcome[name] = records(table)
        return facts

    def writer(self, name: str) -> Writer:
        def write(path: Path) -> None:
            for table in self.found[name]:  # none if it failed, which is reported
                save_plot(table.plot, path)

        return write

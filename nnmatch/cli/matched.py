"""`--matched`: the file's own columns at the rows in use, with weight, set and propensity."""

from collections.abc import Callable
from pathlib import Path

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.loading import Options
from nnmatch.cli.outputs import Outputs
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import column_names, read_table
from nnmatch.files.writing import write_table
from nnmatch.results.matched_data import matched_data, new_columns


def matched_writer(
    file: Path, options: Options, outputs: Outputs
) -> Callable[[nnmatch.Design, Path], None]:
    """Takes its own option, and refuses a clash of names before the work starts."""
    prefix = options.pop("matched_prefix", None)
    layout = Layout(**flags.take(dict(options), flags.READING))
    names: tuple[str, ...] = ()
    if "matched" in outputs.paths:
        names = tuple(dict.fromkeys(column_names(file, layout)))
        new_columns(names, prefix or "", options.get("propensity"))
    elif prefix is not None:
        raise ValueError("--matched-prefix is for --matched; add that, or leave it out.")

    def write(design: nnmatch.Design, path: Path) -> None:
        # The study read only the columns that it uses.
        table = read_table(file, Wanted(others=names, are_copied=True), layout).table
        write_table(matched_data(design, prefix or "", table), path)

    return write

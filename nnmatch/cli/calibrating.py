"""`calibrate`: weights that give a file's rows a population's margins."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.loading import check_key, cluster_by_id, complete_rows, write_row_weights
from nnmatch.cli.messages import tell
from nnmatch.cli.outputs import Outputs
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.files.records import Layout, Wanted
from nnmatch.files.table import read_table, refuse_unused_options
from nnmatch.files.values import level_meant
from nnmatch.results.facts import estimate_facts


def calibrate(file: Path, margins_file: Path, options: dict[str, Any]) -> None:
    outputs = Outputs.take(options, [file, margins_file])
    check_key(options, outputs)
    layout = Layout(**flags.take(options, flags.READING))
    margins, outcome = _read_margins(margins_file), options.get("outcome")
    shares = [name for name, margin in margins.items() if isinstance(margin, Mapping)]
    amounts = [name for name in margins if name not in shares]
    amounts += [options[role] for role in ("outcome", "sample_weight") if role in options]
    groups = (*shares, *options.get("cluster", ()))
    wanted = Wanted(amounts=tuple(amounts), groups=groups, identifier=options.get("id"))
    refuse_unused_options(wanted.analysed, (file, layout))
    loaded = read_table(file, wanted, layout)
    tell(loaded.notes)
    table = complete_rows(loaded.table, file, options.get("missing"))
    for name in shares:
        typed = margins[name].items()
        margins[name] = {level_meant(table[name], text, "margins"): size for text, size in typed}

    if outcome is not None:
        cluster_by_id(table, loaded.identifiers, layout, options)
    given = {role: options.get(role) for role in ("sample_weight", "bounds", "cluster")}
    panel = nnmatch.calibrate(table, margins, **given)
    means = [] if outcome is None else [panel.mean(outcome)]

    def show() -> None:
        if options.get("json"):
            facts = estimate_facts(means[0]._estimate) if means else {}
            size = panel.effective_sample_size
            show_json(facts | {"effective_sample_size": size, "margins": records(panel)})
        else:
            show_text(panel, *means)

    kept = pd.Series(True, table.index)
    outputs.deliver(show, weights=lambda path: write_row_weights(panel.weights, kept, loaded, path))


def _read_margins(path: Path) -> dict[str, Any]:
    example = '{"sex": {"f": 0.51, "m": 0.49}, "age": 47.2}'
    try:
        margins = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}); write it as {example}.") from None
    if not isinstance(margins, dict) or not margins:
        raise ValueError(f"{path} names no columns; write it as {example}.")
    return margins

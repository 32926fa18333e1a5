"""`effect`, `balance` and `compare`: read the file, call the library, show and write."""

from pathlib import Path

import nnmatch
from nnmatch.cli import flags
from nnmatch.cli.loading import Options, check_key, load, write_row_weights
from nnmatch.cli.outputs import Outputs, Writer
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.files.table import Loaded
from nnmatch.files.writing import write_pairs
from nnmatch.designs.registry import MATCHING, MATCHING_OPTIONS
from nnmatch.support.spelling import option


def effect(file: Path, options: Options, call: str) -> None:
    as_json, is_matching = options.pop("json", False), _is_matching(options)
    outputs = Outputs.take(options, [file])
    loaded = load(file, options, clusters_by_id=True)
    by = options.pop("by", None)
    if is_matching:
        fit = nnmatch.estimate_effect(loaded.table, **options)
    else:
        outcome, estimate = options.pop("outcome"), flags.take(options, flags.ESTIMATE)
        fit = nnmatch.weight(loaded.table, **options).estimate_effect(outcome, **estimate)

    def show() -> None:
        subgroups = []
        try:
            if by is not None:
                subgroups.append(fit.by(by))
        finally:  # subgroups that fail do not cost the estimate
            if as_json:
                more = {"subgroups": records(subgroups[0])} if subgroups else {}
                show_json(fit.to_dict() | more)
            else:
                show_text(fit.summary(), *subgroups)

    outputs.deliver(
        show,
        report=lambda path: nnmatch.report(fit, path, call=call),
        **_design_writers(fit.design, loaded),
    )


def balance(file: Path, options: Options) -> None:
    as_json, terms = options.pop("json", False), flags.take(options, flags.BALANCE_OUTPUT)
    is_matching, outputs = _is_matching(options), Outputs.take(options, [file])
    check_key(options.get("id"), outputs)
    loaded = load(file, options)
    design = (nnmatch.match if is_matching else nnmatch.weight)(loaded.table, **options)
    tables = {"balance": design.balance(**terms), "overlap": design.overlap()}

    def show() -> None:
        if as_json:
            show_json(design.to_dict() | {name: records(table) for name, table in tables.items()})
        else:
            show_text(design.summary(), *tables.values())

    outputs.deliver(show, **_design_writers(design, loaded))


def compare(file: Path, options: Options) -> None:
    as_json = options.pop("json", False)
    if "id" in options and "outcome" not in options:
        raise ValueError("--id needs an --outcome here; name one, or leave it out.")
    loaded = load(file, options, clusters_by_id=True)
    table = nnmatch.compare(loaded.table, **options)
    if (errors := table.to_frame()["error"]).notna().all():
        raise ValueError(f"Every scheme failed; {errors.index[0]}: {errors.iloc[0]}")
    if as_json:
        show_json({"schemes": records(table), "notes": table.notes})
    else:
        show_text(table)


def _is_matching(options: Options) -> bool:
    if options.get("scheme", MATCHING).lower() == MATCHING:
        options.pop("scheme", None)
        return True
    for name in (*MATCHING_OPTIONS, "pairs"):
        if name in options:
            raise ValueError(f"{option(name)} is for matching; leave out it or --scheme.")
    return False


def _design_writers(design: "nnmatch.Design", loaded: Loaded) -> dict[str, Writer]:
    return {
        "weights": lambda path: write_row_weights(design.weights, design.kept, loaded, path),
        "pairs": lambda path: write_pairs(design.matches(), loaded.identifiers, path),
    }

"""`effect`, `balance` and `compare`: read the file, call the library, show and write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import nnmatch
from nnmatch.cli import flags, imputations
from nnmatch.cli.loading import Options, check_key, load, write_row_weights
from nnmatch.cli.matched import matched_writer
from nnmatch.cli.outputs import Outputs, Writer
from nnmatch.cli.paper import Tables, check_tables
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.cli.variation import Variation, check_variation
from nnmatch.designs.options import MATCHING
from nnmatch.designs.registry import MATCHING_OPTIONS
from nnmatch.files.table import Loaded
from nnmatch.files.writing import write_pairs
from nnmatch.support.spelling import option


def effect(file: Path, options: Options, call: str) -> None:
    as_json, outputs = options.pop("json", False), Outputs.take(options, [file])
    check_outputs(options, outputs)
    write_matched = matched_writer(file, options, outputs)
    check_variation(options, outputs)
    imputations.check_imputation(options, outputs)
    loaded = load(file, options, clusters_by_id=True)
    variation, outcome = Variation.take(options), options["outcome"]
    paper = Tables.take(options, loaded.table)
    fit = imputations.estimate(loaded.table, options)
    by_outcome = [fit[name] for name in outcome] if isinstance(outcome, list) else [fit]

    def show() -> None:
        try:
            variation.estimate(by_outcome, plots_subgroups="by_plot" in outputs.paths)
        finally:  # subgroups that fail do not cost the estimate
            if as_json:
                show_json(variation.added_to(fit.to_dict()))
            else:
                show_text(fit.summary(), *variation.tables)

    outputs.deliver(
        show,
        report=lambda path: nnmatch.report(fit, path, call=call, include=list(variation.tables)),
        matched=lambda path: write_matched(fit.design, path),
        table=fit.save,
        by_plot=variation.writer("subgroups"),
        curve_plot=variation.writer("curve"),
        **paper.writers(by_outcome[0]),
        **(design_writers(fit.design, loaded) if outputs.copy_identifiers else {}),
    )


def balance(file: Path, options: Options) -> None:
    as_json, outputs = options.pop("json", False), Outputs.take(options, [file])
    check_outputs(options, outputs)
    check_key(options, outputs)
    make_design, write_matched = design_call(options), matched_writer(file, options, outputs)
    loaded = load(file, options)
    paper = Tables.take(options, loaded.table)
    terms: Options = flags.take(options, flags.BALANCE_OUTPUT) | {"extra": paper.extra}
    design = make_design(loaded.table, **options)
    tables = {"balance": design.balance(**terms), "overlap": design.overlap()}

    def show() -> None:
        if as_json:
            show_json(design.to_dict() | {name: records(table) for name, table in tables.items()})
        else:
            show_text(design.summary(), *tables.values())

    writers = design_writers(design, loaded) | paper.writers(design)
    outputs.deliver(show, matched=partial(write_matched, design), **writers)


def compare(file: Path, options: Options) -> None:
    as_json, outputs = options.pop("json", False), Outputs.take(options, [file])
    check_tables(options, outputs)
    if "id" in options and "outcome" not in options:
        raise ValueError("--id needs an --outcome here; name one, or leave it out.")
    loaded = load(file, options, clusters_by_id=True)
    table = nnmatch.compare(loaded.table, **options)
    if (errors := table.to_frame()["error"]).notna().all():
        raise ValueError(f"Every scheme failed; {errors.index[0]}: {errors.iloc[0]}")
    facts = {"schemes": records(table), "notes": table.notes}
    outputs.deliver(lambda: show_json(facts) if as_json else show_text(table), table=table.save)


def _is_matching(options: Options) -> bool:
    return str(options.get("scheme", MATCHING)).lower() == MATCHING


def design_call(options: Options) -> Callable[..., nnmatch.Design]:
    if _is_matching(options):
        if "cap" in options:
            raise ValueError("--cap is for weighting; leave it out, or name a --scheme.")
        options.pop("scheme", None)
        return nnmatch.match
    for name in (*MATCHING_OPTIONS, "order", "bins"):
        if name in options:
            raise ValueError(
                f"{option(name)} is for matching; leave it out, or leave out --scheme."
            )
    return nnmatch.weight


def check_outputs(options: Options, outputs: Outputs) -> None:
    """Refuse before the work starts the files that could not be made after it."""
    check_tables(options, outputs)
    if "pairs" in outputs.paths and not _is_matching(options):
        raise ValueError("--pairs is for matching; leave it out, or leave out --scheme.")
    if not isinstance(options.get("outcome"), list):
        return
    if "report" in outputs.paths:
        raise ValueError("--report is about one outcome; give one --outcome, or leave it out.")
    writes_rows = outputs.copy_identifiers or "matched" in outputs.paths
    if writes_rows and options.get("missing_outcome") == "drop":
        raise ValueError(
            "With --missing-outcome drop each outcome has its own weights and pairs; "
            "give one --outcome to write them."
        )


def design_writers(design: nnmatch.Design, loaded: Loaded) -> dict[str, Writer]:
    return {
        "weights": lambda path: write_row_weights(design.weights, design.kept, loaded, path),
        "pairs": lambda path: write_pairs(design.matches(), loaded.identifiers, path),
    }

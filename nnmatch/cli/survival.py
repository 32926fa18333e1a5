"""`survival` and `quantiles`: read the file, call the library, show and write."""

from pathlib import Path
from typing import Any

from nnmatch.cli import flags
from nnmatch.cli.loading import Options, load
from nnmatch.cli.matched import matched_writer
from nnmatch.cli.outputs import Outputs
from nnmatch.cli.paper import Tables
from nnmatch.cli.printing import records, show_json, show_text
from nnmatch.cli.studies import check_outputs, design_call, design_writers
from nnmatch.display.axes import save_plot
from nnmatch.files.writing import write_table


def survival(file: Path, options: Options, call: str) -> None:
    as_json, outputs = options.pop("json", False), Outputs.take(options, [file])
    check_outputs(options, outputs)
    outputs.check_image("plot")
    make_design, write_matched = design_call(options), matched_writer(file, options, outputs)
    loaded = load(file, options, clusters_by_id=True)
    paper = Tables.take(options, loaded.table)
    analysis = flags.take(options, flags.FOLLOW_UP + flags.CURVE_MODELS)
    at, by, event = analysis.pop("at", None), options.pop("by", None), analysis.pop("event_column")
    curves = make_design(loaded.table, **options).survival(event=event, **analysis)
    facts = curves.to_dict(at)
    subgroups: list[Any] = []

    def show() -> None:
        try:
            if by:
                columns, last_time = list(by) if len(by) > 1 else by[0], facts["risks"][-1]["at"]
                subgroups.append(curves.by(columns, last_time))
                facts["subgroups"] = records(subgroups[0])
        finally:  # subgroups that fail do not cost the estimate
            if as_json:
                show_json(facts)
            else:
                show_text(curves.summary(at), *subgroups)

    outputs.deliver(
        show,
        report=lambda path: curves.report(path, at=at, call=call, include=subgroups),
        matched=lambda path: write_matched(curves.design, path),
        plot=lambda path: save_plot(curves.plot, path),
        curves=lambda path: write_table(curves.to_frame().reset_index(), path),
        **paper.writers(curves),
        **design_writers(curves.design, loaded),
    )


def quantiles(file: Path, options: Options) -> None:
    as_json, outputs = options.pop("json", False), Outputs.take(options, [file])
    check_outputs(options, outputs)
    make_design = design_call(options)
    loaded = load(file, options, clusters_by_id=True)
    analysis = flags.take(options, flags.QUANTILES + flags.CURVE_MODELS)
    effects = make_design(loaded.table, **options).quantiles(**analysis)
    outputs.deliver(
        lambda: show_json(effects.to_dict()) if as_json else show_text(effects), table=effects.save
    )

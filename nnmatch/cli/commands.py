"""The commands and their help."""

import io
import shlex
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from nnmatch import __version__
from nnmatch.cli import flags
from nnmatch.cli.messages import note, plain_reporting
from nnmatch.support.spelling import spelled_as_flags
lazy from nnmatch.cli import calibrating, cluster, reweighting, studies
lazy from nnmatch.cli import survival as time_to_event


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for title, group in groupby(options, lambda option: getattr(option, "section", "Help")):
            with formatter.section(title):
                formatter.write_dl([row for o in group if (row := o.get_help_record(ctx))], 28)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would keep the last of a repeated flag, and say nothing."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple:
                name = "/".join(flag.opts + flag.secondary_opts)
                note(f"{name} is given {count} times, and only the last counts.", "Warning")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # The library's own defaults apply to whatever was not given.
        ctx.params = {name: value for name, value in ctx.params.items() if value not in (None, ())}
        if ctx.params.get("outcome_model") == "none":
            ctx.params["outcome_model"] = None
        spellings = {name for flag in self.params for name in (*flag.opts, *flag.secondary_opts)}
        with spelled_as_flags(spellings):
            return super().invoke(ctx)


class Program(click.Group):
    command_class = Command

    def main(self, *args: Any, **options: Any) -> Any:
        # A name that the console cannot encode is shown escaped, and costs no result.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # On Windows, Click would take the * in a name or a value for a pattern of files.
        return super().main(*args, **options, windows_expand_args=False)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["call"] = shlex.join(["nnmatch", *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_reporting():
            return super().invoke(ctx)


@click.group("nnmatch", cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nnmatch")
def main() -> None:
    """Causal effects by matching and weighting.

    Reads CSV and TSV (also gzipped), Excel, Parquet, Stata, SPSS and SAS files.

    \b
    nnmatch effect data/nhefs.csv --outcome death --treatment qsmk \\
        --covariates sex,age,wt71 --report report.html
    """


@main.command(
    params=[
        *flags.question(outcome_required=True),
        *flags.design(),
        *flags.ESTIMATE + flags.RATE + flags.UNIT + flags.IMPUTATION + flags.VARIATION,
        *flags.JSON + flags.EFFECT_OUTPUT + flags.WEIGHTS + flags.PAIRS,
        *flags.TABLE + flags.EFFECT_PAPER,
        *flags.READING + flags.RUNNING + flags.CLUSTER,
    ]
)
@click.argument("file", type=flags.INPUT)
@click.pass_context
def effect(context: click.Context, /, file: Path, **options: Any) -> None:
    """Estimate a treatment's effect, with its confidence interval.

    \b
    nnmatch effect data/nsw.csv --outcome re78 --treatment treat \\
        --covariates age,educ,re74,re75 --estimand ATT
    """
    if "scheduler" in options:
        cluster.effect(file, options)
    else:
        studies.effect(file, options, context.meta["call"])


@main.command(
    params=[
        *flags.question(outcome_required=None),
        *flags.design(),
        *flags.JSON + flags.BALANCE_OUTPUT + flags.WEIGHTS + flags.PAIRS + flags.KEY,
        *flags.PAPER + flags.READING + flags.RUNNING,
    ]
)
@click.argument("file", type=flags.INPUT)
def balance(file: Path, **options: Any) -> None:
    """Check balance and overlap, without reading an outcome.

    \b
    nnmatch balance data/nhefs.csv --treatment qsmk --covariates sex,age,wt71
    """
    studies.balance(file, options)


@main.command(
    params=[
        *flags.question(outcome_required=False),
        *flags.design(several=True),
        *flags.ESTIMATE + flags.RATE + flags.UNIT + flags.JSON + flags.TABLE + flags.LABELS,
        *flags.READING + flags.RUNNING,
    ]
)
@click.argument("file", type=flags.INPUT)
def compare(file: Path, **options: Any) -> None:
    """Set matching and weighting schemes side by side.

    Without --outcome, only their balance is compared.

    \b
    nnmatch compare data/nhefs.csv --outcome death --treatment qsmk \\
        --covariates sex,age,wt71 --schemes matching,ipw,entropy
    """
    studies.compare(file, options)


@main.command(
    params=[
        *flags.FOLLOW_UP,
        *flags.question(outcome_required=None),
        *flags.design(),
        *flags.CURVE_MODELS + flags.UNIT,
        *flags.JSON + flags.EFFECT_OUTPUT + flags.CURVE_OUTPUT + flags.WEIGHTS + flags.PAIRS,
        *flags.OUTCOME_PAPER + flags.READING + flags.RUNNING,
    ]
)
@click.argument("file", type=flags.INPUT)
@click.pass_context
def survival(context: click.Context, /, file: Path, **options: Any) -> None:
    """Estimate survival curves from times that may be censored.

    \b
    For example: nnmatch survival cohort.csv --time days --event died \\
        --treatment drug --covariates sex,age,stage --at 365,1826
    """
    time_to_event.survival(file, options, context.meta["call"])


@main.command(
    params=[
        *flags.QUANTILES,
        *flags.question(outcome_required=None),
        *flags.design(),
        *flags.CURVE_MODELS + flags.UNIT + flags.JSON + flags.TABLE + flags.LABELS,
        *flags.READING + flags.RUNNING,
    ]
)
@click.argument("file", type=flags.INPUT)
def quantiles(file: Path, **options: Any) -> None:
    """Estimate a treatment's effect on quantiles of the outcome.

    \b
    nnmatch quantiles data/cattaneo.csv --outcome bweight --q 0.1,0.5,0.9 \\
        --treatment mbsmoke --covariates mage,medu,mmarried
    """
    time_to_event.quantiles(file, options)


@main.command(
    params=[
        *flags.SHIFT + flags.JSON + flags.WEIGHTS + flags.KEY,
        *flags.READING + flags.TARGET_READING + flags.RUNNING,
    ]
)
@click.argument("source", type=flags.INPUT)
@click.argument("target", type=flags.INPUT)
def reweight(source: Path, target: Path, **options: Any) -> None:
    """Weight the rows of SOURCE to resemble those of TARGET.

    \b
    nnmatch reweight data/cps.csv data/nsw.csv --covariates age,educ,married \\
        --density-ratio matching --weights weights.csv
    """
    reweighting.reweight(source, target, options)


@main.command(params=[*flags.CALIBRATION + flags.JSON + flags.WEIGHTS + flags.KEY + flags.READING])
@click.argument("file", type=flags.INPUT)
def calibrate(file: Path, margins: Path, **options: Any) -> None:
    """Weight the rows of FILE to a population's published margins."""
    calibrating.calibrate(file, margins, options)

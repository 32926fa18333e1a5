"""Reading an outcome, and checking that an effect's options suit it."""

from collections.abc import Hashable

from nnmatch.estimation.options import EffectOptions
from nnmatch.estimation.scale import check_scale
from nnmatch.inputs.gaps import by_arm
from nnmatch.inputs.outcome import Outcome, read_outcome
from nnmatch.inputs.sample import Sample


def checked_outcome(sample: Sample, name: Hashable, options: EffectOptions) -> Outcome:
    outcome = read_outcome(sample, name, options.adjust, options.cluster)
    check_scale(options.scale, name, outcome.values.min(), outcome.values.max())
    units, kind = len(sample), "rows"
    if outcome.clusters is not None:
        units, kind = int(outcome.clusters.max()) + 1, "clusters"
    if options.cross_fit and options.cross_fit > units:
        raise ValueError(
            f"cross_fit={options.cross_fit} exceeds the {units:,} {kind}; use {units:,} or fewer."
        )
    smaller = min(by_arm(sample.survey > 0, sample.treated))
    # The default passes, so that a tiny arm still gets its estimate, with a warning.
    if options.variance_neighbors > max(smaller - 1, EffectOptions.variance_neighbors):
        raise ValueError(
            f"variance_neighbors={options.variance_neighbors} is too many for an arm of "
            f"{smaller:,} units; use {smaller - 1:,} or fewer."
        )
    return outcome

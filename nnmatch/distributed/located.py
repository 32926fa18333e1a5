"""Points in the mail: a table of some facts about them, their stratum and their coordinates."""

import numpy as np

from nnmatch.distributed.mail import Mail
from nnmatch.neighbors.points import Points
from nnmatch.support.arrays import Floats, Ints

Unlocated = tuple[Floats, Ints, Floats]  # coordinates, strata and facts


def located(points: Points, *facts: Floats) -> Floats:
    return np.vstack([*facts, points.strata, *points.coordinates.T])


def unlocated(mail: Mail, n_facts: int, *own: Unlocated) -> Unlocated:
    """Any points of a cell's own, followed by those in the mail."""
    theirs = [(table[n_facts + 1 :].T, table[n_facts], table[:n_facts]) for table, *_ in mail]
    coordinates, strata, facts = zip(*own, *theirs, strict=True)
    all_strata = np.concatenate(strata, dtype=np.int64, casting="unsafe")
    by_row = np.empty((len(all_strata), coordinates[0].shape[1]))
    return np.concatenate(coordinates, out=by_row), all_strata, np.hstack(facts)

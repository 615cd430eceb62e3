"""How the errors of a fitted curve reach the terms, by the delta method.

With L·Lᵀ the covariance of the fitted parameters and G the terms' derivatives in them, row j of
Lᵀ·G is what the j-th independent error does to each term's sum. Those rows add up over logs.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ranklens.arrays import ragged
from ranklens.summary.table import KEY_BITS, Column, Table

Loadings = Sequence[Sequence[float]]
"""L of one curve: the row of its trust bias, then one for each position."""


def fit_errors(
    gradient: Table, loadings: Sequence[Loadings], terms: tuple[Column, ...], fit: int = 0
) -> Table:
    """The errors of one `fit` are taken to be the same in every log, and apart from another's."""
    places, curves = np.divmod(gradient.own_keys, len(loadings))
    slopes = np.zeros((len(places), len(terms)))
    slopes[:, [terms.index(column) for column in gradient.columns]] = gradient.values
    groups = (gradient.keys >> KEY_BITS) * len(loadings) + curves
    order, starts = ragged.group_by(groups)
    keys, errors = [np.zeros(0, np.int64)], [slopes[:0]]
    matrices = [np.array(own) for own in loadings]
    for first, stop in pairwise(starts.tolist()):
        rows = order[first:stop]
        segment, curve = divmod(int(groups[rows[0]]), len(loadings))
        errors.append(matrices[curve].take(places[rows], axis=0, mode="clip").T @ slopes[rows])
        name = (fit % 2**19) << 21 | (curve % 2**10) << 11
        keys.append(segment << KEY_BITS | name | np.arange(len(errors[-1])) % 2**11)
    return Table.combined([Table("sum", terms, np.concatenate(keys), np.concatenate(errors))])


def loadings_of(positions: Loadings, trust: Sequence[float] = ()) -> Loadings:
    return [trust or [0.0] * len(positions[0]), *positions] if positions else [[]]

"""Trust bias: users also click the top results because they are on top.

    P(click) = p_k · (attractiveness + b/k)

So p_k · b/k of each row's expected reward is owed to its position alone. Taking that off leaves
the position-based model, but every shown row then has a term, clicked or not.

Agarwal, Wang, Li, Bendersky and Najork, "Addressing trust bias for unbiased learning-to-rank",
WWW 2019. Vardasbi, Oosterhuis and de Rijke, "When inverse propensity scoring does not work",
CIKM 2020.
"""

from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel, Propensities
from ranklens.rankers.selection import Selection


class TrustRewards(NamedTuple):
    """For each row."""

    expected: Array  # p_k · b/k
    per_unit: Array  # p_k / k, its derivative in b


def trust_rewards(
    model: ClickModel, propensities: Propensities, rows: Selection, weights: Array
) -> TrustRewards | None:
    if not model.has_trust_bias:
        return None
    per_unit = np.divide(1, weights * rows.position, np.zeros(len(rows)), where=weights > 0)
    curve = 0 if propensities.curve_index is None else rows.broadcast(propensities.curve_index)
    return TrustRewards(np.array([c.trust for c in model.curves])[curve] * per_unit, per_unit)

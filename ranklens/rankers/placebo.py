"""A ranker that knows nothing. If it seems to beat production, the propensities over-correct."""

import numpy as np

from ranklens.arrays import Array
from ranklens.metrics import Discount
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection


class Placebo(Ranking):
    """Ties all shown documents, so that each gets their mean discount."""

    def discounts(self, rows: Selection, discount: Discount) -> Array:
        return rows.broadcast(self.offered(discount) / np.maximum(self.batch.shown, 1))

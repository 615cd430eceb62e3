"""The policy-aware estimator: IPS with propensities pooled over all impressions of a query.

    pooled = mean over impressions of Σ mean(λ) · reward / mean(p)

Both means are the document's, over its query's impressions, with p = 0 where it was not shown.
Pooling the discount too keeps the estimate unbiased for a ranker whose order varies, as `logged`'s
does. `collectors/pools.py` takes the means.

Oosterhuis and de Rijke, "Policy-aware unbiased learning to rank for top-k rankings", SIGIR 2020.
"""

from ranklens.arrays import Array
from ranklens.estimators.base import Estimator, Observed


class Pooled(Estimator):
    name = "pooled"
    caption = "as ips, with those chances averaged per query and document."
    pooled = True

    def attractiveness(self, rows: Observed) -> Array:
        return rows.reward * rows.weight

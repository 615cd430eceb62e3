"""Inverse propensity scoring.

A document at position k is looked at with probability p_k, so reward / p_k has the document's
attractiveness as its expectation, wherever it was shown. With λ a ranker's discount on a row:

    ips = mean over impressions of Σ λ · reward / p_k

Joachims, Swaminathan and Schnabel, "Unbiased learning-to-rank with biased feedback", WSDM 2017.
"""

from ranklens.arrays import Array
from ranklens.estimators.base import Estimator, Observed


class Ips(Estimator):
    name = "ips"
    caption = "the metric per impression, each reward divided by its chance to be seen."

    def attractiveness(self, rows: Observed) -> Array:
        return rows.reward * rows.weight

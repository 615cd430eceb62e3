"""Importance sampling, for a randomised policy that logs its probabilities. No click model.

With π the candidate's probability of putting the row's item in the row's slot, and μ production's:

    ips   = mean over impressions of Σ reward · π/μ
    snips = ips / mean(π/μ)

The ratio π/μ takes the place of the discount. Horvitz and Thompson, JASA 1952; Swaminathan and
Joachims, "The self-normalized estimator for counterfactual learning", NeurIPS 2015.
"""

from ranklens.arrays import Array
from ranklens.estimators.base import FOR_POLICIES, Estimator, Observed
from ranklens.summary.keys import Term

METRIC = "reward"


def mean_weight(ranker: str) -> Term:
    """The mean of π/μ over an impression's shown rows, whose expectation is 1."""
    return Term("weight", ranker)


class PolicyIps(Estimator):
    name = "ips"
    caption = "reward per impression, weighted by the candidate's chance over the logging policy's."
    registry = FOR_POLICIES

    def attractiveness(self, rows: Observed) -> Array:
        return rows.reward


class PolicySnips(PolicyIps):
    name = "snips"
    caption = "the same, divided by the mean weight."

    def denominator(self, ranker: str) -> Term:
        return mean_weight(ranker)

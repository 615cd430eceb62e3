"""Self-normalised IPS: a ranker's gain as a share of all corrected reward.

    snips = Σ λ · reward / p_k  /  Σ reward / p_k

All rankers share the denominator, so it orders them as `ips` does. The idea is that of Swaminathan
and Joachims, "The self-normalized estimator for counterfactual learning", NeurIPS 2015. Their
estimator itself is in `probability.py`.
"""

from ranklens.estimators.ips import Ips
from ranklens.summary.keys import ATTRACTIVENESS, Term


class Snips(Ips):
    name = "snips"
    caption = "the same as a share of all corrected reward."

    def denominator(self, ranker: str) -> Term:
        return ATTRACTIVENESS

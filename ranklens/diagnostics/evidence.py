"""Can this metric, this curve and this margin tell a good ranker from a bad one at all?"""

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.diagnostics.rankers import SURE
from ranklens.inference.analysis import Analysis
from ranklens.inference.estimator_stats import EstimatorStats
from ranklens.inference.gate import WIDE_MARGIN, Gate
from ranklens.options import LOGGED, PLACEBO
from ranklens.summary.keys import GOAL, gain
from ranklens.wording import share

declare("placebo", Severity.HOLD, "A ranker with all documents tied clearly beats `logged`.")


def report_placebo(notices: Notices, analysis: Analysis) -> bool:
    """Whether it does, at 99.9% confidence. Only the judged metric holds a pass."""
    stats = EstimatorStats(analysis.shared)
    for metric in analysis.metrics:
        gained = stats.mean(gain(PLACEBO, metric), SURE)
        logged = max(stats.mean(gain(LOGGED, metric), SURE).value[0], 1e-12)
        if gained.low[0] > 1e-9 * logged:
            text = (
                f"A placebo ranker, with all documents tied, beats logged by "
                f"{share(gained.value[0] / logged)} in {metric}. Unless production is worse than "
                "chance, the propensities over-correct, which flatters every candidate. Measure "
                "them with --arm, or state a lower --eta."
            )
            waived = analysis.options.trust_propensities or metric != analysis.metrics[0]
            notices.add("placebo", text, holds=not waived)
            return True
    return False


declare("blind_metric", Severity.HOLD, "The metric cannot tell one order of a list from another.")

_BLIND_BELOW = 0.05  # of the impressions


def report_blind_metrics(notices: Notices, analysis: Analysis) -> None:
    """top@k is blind where a list is no longer than k, and any metric where it has one row."""
    stats, positions = analysis.stats(), analysis.summary.table("positions")
    for metric in analysis.metrics:
        family, _, k = metric.partition("@")
        flat = family == "top" or (
            family == "clicks" and len(set(positions["propensity"] / positions["rows"])) == 1
        )
        lists, shown = analysis.shared.traffic("impressions")[0], positions["rows"]
        # As many lists reach below k as there are rows at its most used position there.
        longer = shown[positions.keys > int(k)].max(initial=0) if flat else shown.sum() - lists
        if longer >= _BLIND_BELOW * lists:
            continue
        for name in analysis.challengers:
            if stats.rerank_only(name, but_for=_BLIND_BELOW):
                text = (
                    f"The metric {metric} gives nearly all shown positions of a list the same "
                    f"discount, so {name} cannot change it by reordering them. Choose another "
                    "--metric."
                )
                notices.add("blind_metric", text, name, holds=metric == analysis.metrics[0])


declare("wide_margin", Severity.HOLD, "An absolute margin is over a fifth of the baseline's value.")


def report_margins(notices: Notices, analysis: Analysis) -> None:
    for reward, margin in Gate(analysis).margins.items():
        stats, options = analysis.stats(reward), analysis.options
        base = stats.estimate(options.baseline, analysis.metrics[0], analysis.confidence).value[0]
        if margin.absolute > WIDE_MARGIN * base > 0:
            whose = "" if reward == GOAL else f" of {reward}"
            notices.add(
                "wide_margin",
                f"The margin{whose}, {margin}, is absolute, and {share(margin.absolute / base)} of "
                f"the baseline's value. Did you mean {margin}%?",
            )

"""For an inconclusive verdict: where it turns, and what would settle it."""

import math
from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.trial import Trial
from ranklens.inference.weights import gaps_under_powers
from ranklens.results.estimates import Comparison
from ranklens.summary.curves import FIT
from ranklens.summary.keys import GOAL, SHOWN
from ranklens.wording import rounded_up

_SHOW_THEM = "show its new documents in a few percent of traffic, and use --estimator pooled."
_RATE = (
    "List the pairs that decide it with --to-rate FILE, rate them, and give them back with "
    f"--ratings FILE. Or {_SHOW_THEM}"
)
_RATE_MORE = (
    "Some have no rating. List those with --to-rate FILE, and give both files to --ratings."
)
_RATE_BETTER = f"The ratings cannot tell them apart. Better ones may, or {_SHOW_THEM}"
_SCORE_ALL = "Score every row. If it truly drops those documents, add --allow unranked."
_FIXED = {"unshown": _RATE, "baseline_unshown": _RATE, "empty_scores": _SCORE_ALL}
_FIXED_WITH_RATINGS = _FIXED | {
    "unshown": _RATE_MORE,
    "baseline_unshown": _RATE_MORE,
    "ratings": _RATE_BETTER,
    "wide_interval": _RATE_BETTER,
}


def with_remedy(row: Comparison, trial: Trial, experiment: str) -> Comparison:
    """`experiment` describes the cheapest one that would measure position bias."""
    row = replace(row, turning_point=_turning_point(trial))
    known = _FIXED_WITH_RATINGS if row.rests_on_ratings else _FIXED
    if fixed := [known[reason] for reason in reversed(row.reasons) if reason in known]:
        return replace(row, remedy=fixed[0])
    if not set(row.reasons) <= {"wide_interval", "curve_range"}:
        return row
    row, sentences = _with_passing_margin(row, trial), []
    if "curve_range" in row.reasons:
        sentences.append(_about_curves(trial) or experiment)
    elif needed := _impressions_needed(trial):
        row = replace(row, impressions_needed=needed)
        sentences.append(f"About {needed:,} impressions would settle it, if the lift stays.")
    elif _file_error(trial, SHOWN) > 0.5:
        sentences.append(
            "More of this traffic would not settle it, as the width comes from the errors of the "
            "curve in --propensities. Fit that on a longer log."
        )
    if "wide_interval" in row.reasons and row.passing_margin is not None:
        margin = f"{rounded_up(max(row.passing_margin, 1e-12)):g}"
        if row.passing_margin_share:
            margin = f"{rounded_up(row.passing_margin_share * 100):g}%"
        option = "--margin " if trial.reward == GOAL else f"--guardrail {trial.reward}:"
        sentences.append(f"It would pass with {option}{margin}.")
    return replace(row, remedy=" ".join(sentences) or None)


def _about_curves(trial: Trial) -> str | None:
    """If the only curve that stands apart is a guess, there is no need for an experiment."""
    settings = trial.analysis.summary.settings
    given = settings.propensities or {}
    if FIT not in trial.tested or "eta" not in given or "eta_range" in given or given.get("mixed"):
        return None
    verdicts = {trial.verdict_under(curve) for curve in trial.tested if curve != SHOWN}
    if verdicts != {"worse"} and not verdicts <= {"better", "no_worse"}:
        return None
    eta = settings.curve_of(trial.reward, FIT, trial.rankers[0])[1]
    return f"The log itself fits η = {eta:.2f}. Drop --eta to judge under that."


def _with_passing_margin(row: Comparison, trial: Trial) -> Comparison:
    absolute, relative = [], []
    for contrast, tested in zip(trial.contrasts.values(), trial.tested.values(), strict=True):
        credit = tested.their_credit[0]
        absolute.append(_in_units(credit, contrast.scale.value) - contrast.difference.low[0])
        relative.append(_in_units(credit, contrast.base.value) - contrast.lift.low[0])
    # A hair more, so that rounding cannot fail the margin that is named.
    margin, share = (float(np.max(own)) * (1 + 1e-9) for own in (absolute, relative))
    return replace(
        row,
        passing_margin=margin if math.isfinite(margin) else None,
        passing_margin_share=share if 0 < share < 0.99 else None,
    )


def _in_units(credit: float, sizes: Array) -> float:
    return float(credit / sizes[0, 0]) if sizes[0, 0] > 0 else math.nan


def _file_error(trial: Trial, curve: str) -> float:
    """The share of the variance that more traffic leaves as it is: that of a curve from a file."""
    given = trial.analysis.summary.settings.propensities or {}
    if given.get("measured") or curve.endswith(FIT):
        return 0.0
    return float(trial.contrasts[curve].fit_share()[0])


def _impressions_needed(trial: Trial) -> int | None:
    growth = 1.0
    for curve, tested in trial.tested.items():
        value, _, low, high = (float(own[0]) for own in tested.slack)
        reach, fixed = value - low if value > 0 else high - value, _file_error(trial, curve)
        room = value**2 - reach**2 * fixed
        if not room > (1e-6 * reach) ** 2:
            return None
        growth = max(growth, reach**2 * (1 - fixed) / room)
    return math.ceil(rounded_up(trial.analysis.shared.traffic("impressions")[0] * growth))


def _turning_point(trial: Trial) -> str | None:
    """Such as "better if η ≥ 0.8".

    The bounds are known under each curve. Between those, they follow the sums by position.
    """
    settings, verdicts = (
        trial.analysis.summary.settings,
        set(map(trial.verdict_under, trial.tested)),
    )
    etas = {name: settings.curve_of(trial.reward, name, trial.rankers[0]) for name in trial.tested}
    known = {eta: trial.tested[name] for name, (_, eta) in etas.items() if eta is not None}
    if len(verdicts) < 2:
        return None
    if len(known) < len(etas):
        under = {trial.verdict_under(name): label for name, (label, _) in etas.items()}
        under.pop("inconclusive", None)
        return ", and ".join(f"{v.replace('_', ' ')} under {label}" for v, label in under.items())
    points = np.array(sorted(known))
    grid = np.union1d(points, np.arange(math.ceil(points[0] * 100), points[-1] * 100) / 100)
    sweep = np.zeros(len(grid))
    if trial.reward == GOAL and (shown := etas[SHOWN][1]):
        sweep = gaps_under_powers(trial.analysis, trial.rankers[0], grid / shown)
    sweep_at_points = sweep[np.searchsorted(grid, points)]
    margins = {
        "better": lambda t: t.gap.low[0] - t.their_credit[0],
        "no_worse": lambda t: t.slack.low[0] - t.their_credit[0],
        "worse": lambda t: t.slack.high[0] + t.own_credit[0],
    }
    phrases = []
    for verdict in ("no_worse" if "no_worse" in verdicts else "better", "worse"):
        bounds = np.array([margins[verdict](known[eta]) for eta in points])
        bound = sweep + np.interp(grid, points, bounds - sweep_at_points)
        holds = grid[bound < 0 if verdict == "worse" else bound >= 0]
        if verdict in verdicts and 0 < len(holds) < len(grid):
            phrases.append(f"{verdict.replace('_', ' ')} if {_span(holds, grid)}")
    return ", and ".join(phrases) or None


def _span(holds: Array, grid: Array) -> str:
    low, high = (f"{round(float(eta), 2):g}" for eta in holds[[0, -1]])
    if holds[-1] == grid[-1]:
        return f"η ≥ {low}"
    return f"η ≤ {high}" if holds[0] == grid[0] else f"η is from {low} to {high}"

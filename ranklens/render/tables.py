"""The tables of values, differences, curves and truths."""

from collections.abc import Iterator
from itertools import groupby

from ranklens.render.blocks import Bar, Cell, Digits, Table, percent
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Estimate, Result
from ranklens.results.propensities import PropensityResult
from ranklens.results.simulation import SimulationResult
from ranklens.wording import level

_ESTIMATORS = {
    "ips": "ips: the metric per impression, each reward divided by its chance to be seen.",
    "snips": "snips: the same as a share of all corrected reward.",
    "pooled": "pooled: as ips, with those chances averaged per query and document.",
}
_RANDOMISED_ESTIMATORS = {
    "ips": (
        "ips: reward per impression, weighted by the candidate's chance over the logging policy's."
    ),
    "snips": "snips: the same, divided by the mean weight.",
}


def _digits(result: Result) -> dict[tuple[str, str], Digits]:
    """Per metric and estimator."""
    totals = [e for e in result.estimates if e.segment is None]
    return {
        key: Digits.of(
            (e.value for e in totals if (e.metric, e.estimator) == key),
            (
                c.std_error
                for c in result.comparisons
                if (c.metric, c.estimator) == key and c.segment is None
            ),
        )
        for key in {(e.metric, e.estimator) for e in totals}
    }


def _interval_header(result: Result | PropensityResult) -> str:
    return f"{level(result.settings['confidence'])} interval"


def _difference_cells(row: Comparison | None, digits: Digits) -> list[Cell]:
    if row is None:
        return ["", "", ""]
    return [
        digits.signed(row.difference),
        digits.span(row.ci_low, row.ci_high, "+"),
        percent(row.lift, "+"),
    ]


def _verdict(row: Comparison | None) -> str:
    return (row.verdict or "").replace("_", " ") if row else ""


def differences(result: Result) -> Iterator[Table]:
    totals, digits = [c for c in result.comparisons if c.segment is None], _digits(result)
    if not totals:
        return
    caption = ["lift: the difference as a share of the baseline's value."]
    header = _interval_header(result)
    if result.verdict:
        caption.append(f"Only {totals[0].metric} by {totals[0].estimator} is judged.")
        if totals[0].confidence and totals[0].confidence > result.settings["confidence"] + 1e-12:
            header = "interval"
            caption[-1] += (
                f" Its intervals are at {level(totals[0].confidence)} each, so that they hold "
                "together."
            )
    yield Table(
        f"Difference from {totals[0].baseline}",
        ["ranker", "metric", "estimator"],
        ["difference", header, "lift"],
        [
            [c.ranker, c.metric, c.estimator, *_difference_cells(c, digits[c.metric, c.estimator])]
            for c in totals
        ],
        caption,
    )


def values(result: Result) -> Table:
    totals, digits = [e for e in result.estimates if e.segment is None], _digits(result)
    unshown = any(e.unshown_share for e in totals) or (
        result.command == "diagnose" and len(result.settings["rankers"]) > 0
    )

    def cells(e: Estimate) -> list[Cell]:
        own = digits[e.metric, e.estimator]
        figures = [
            own.plain(e.value),
            own.span(e.ci_low, e.ci_high),
            f"{e.n_clipped:,}",
            f"{e.ess:,.0f}",
        ]
        return [e.ranker, e.metric, e.estimator, *figures, *[percent(e.unshown_share)] * unshown]

    meanings = _ESTIMATORS if result.settings["click_model"] else _RANDOMISED_ESTIMATORS
    caption = [
        "logged: the order that was shown.",
        *(meanings[name] for name in result.settings["estimators"]),
        "clipped: rewarded rows whose weight --clip capped.",
        "ESS: effective sample size, or how many evenly weighted rewards they are worth.",
        *["unshown: the share of its top places given to documents that were not shown."] * unshown,
    ]
    figures = ["value", _interval_header(result), "clipped", "ESS", *["unshown"] * unshown]
    return Table(
        "Values", ["ranker", "metric", "estimator"], figures, list(map(cells, totals)), caption
    )


def segments(result: Result) -> Iterator[Table]:
    """A table per ranker, metric and estimator, with a bar that shows the trend or the spread."""
    by, paired, digits = result.settings["by"], result.comparison_of(), _digits(result)
    series: dict[tuple[str, str, str], list[Estimate]] = {}
    for estimate in result.estimates:
        if estimate.segment is not None:
            series.setdefault((estimate.ranker, estimate.metric, estimate.estimator), []).append(
                estimate
            )
    for (ranker, metric, estimator), estimates in series.items():
        own, rows = digits[metric, estimator], list[list[Cell]]()
        pairs = [
            paired.get((ranker, metric, estimator, segment_text(e.segment))) for e in estimates
        ]
        if (
            estimator == "snips"
            and (ranker, metric, "ips") in series
            and not any(map(_verdict, pairs))
        ):
            continue  # it gives the same lifts
        if result.comparisons and not pairs[0]:
            continue  # the baseline's values follow from the others' rows
        sizes = [
            (c.difference if c else e.value) or 0 for e, c in zip(estimates, pairs, strict=True)
        ]
        largest, judged = max(map(abs, sizes)) or 1, any(map(_verdict, pairs))
        for e, c, size in zip(estimates, pairs, sizes, strict=True):
            labels = [label or "(empty)" for label in (e.segment or {}).values()]
            figures = (
                _difference_cells(c, own)
                if c
                else [own.plain(e.value), own.span(e.ci_low, e.ci_high)]
            )
            rows.append(
                [
                    *labels,
                    f"{e.impressions:,}",
                    *figures,
                    _verdict(c) if judged else Bar(size / largest, min(sizes) < 0),
                ]
            )
        names = ["difference", "interval", "lift"] if pairs[0] else ["value", "interval"]
        against = f" against {pairs[0].baseline}" if pairs[0] else ""
        last = "verdict" if judged else "trend" if by == ["day"] else ""
        yield Table(
            f"By {' and '.join(by)}: {ranker}{against}, {metric}, {estimator}",
            by,
            ["impressions", *names, last],
            rows,
        )


def sensitivity(result: Result) -> Iterator[Table]:
    if not result.sensitivity:
        return
    first = result.sensitivity[0]
    shown = [index for index, power in enumerate(first.powers) if power % 0.5 == 0]
    digits = Digits(
        max(0, _digits(result)[first.metric, result.settings["estimators"][0]].decimals - 1)
    )
    yield Table(
        f"The difference ({first.estimator}) if position bias is weaker or stronger",
        ["ranker"],
        [*(f"{first.powers[index]:g}" for index in shown), "sign flips at"],
        [
            [
                s.ranker,
                *(digits.signed(s.differences[index]) for index in shown),
                ", ".join(f"{p:.2f}" for p in s.sign_flips[:3]) or "never",
            ]
            for s in result.sensitivity
        ],
        ["Propensities raised to each power: 0 is raw rewards, 1 is as given."],
    )


def curves(result: PropensityResult) -> Iterator[Table]:
    cascade = result.settings["click_model"] == "cascade"
    title = (
        "The chance of going on after a reward"
        if cascade
        else "The chance of being looked at, relative to the best position"
    )
    for segment, group in groupby(result.propensities, lambda point: segment_text(point.segment)):
        points, digits = list(group), Digits(3)
        thin = any(point.source != "measured" for point in points)
        yield Table(
            title + (f", {segment}" if segment else ""),
            [],
            [
                "position",
                "continuation" if cascade else "propensity",
                _interval_header(result),
                "",
                "source",
            ],
            [
                [
                    str(p.position),
                    digits.plain(p.propensity),
                    digits.span(p.ci_low, p.ci_high),
                    Bar(p.propensity),
                    p.source,
                ]
                for p in points
            ],
            [
                "pooled: too few rewards, so measured with its neighbours. curve: not seen, so "
                "filled in."
            ]
            * thin,
        )


def truth(result: SimulationResult) -> Table:
    digits = Digits(4)
    unseen = any(abs(t.value - t.ips) > 1e-12 for t in result.truth)
    caption = ["ips and snips: what those estimates approach as the log grows."]
    return Table(
        "The truth",
        ["ranker", "metric"],
        ["ips", "snips", *["with unshown"] * unseen],
        [
            [
                t.ranker,
                t.metric,
                digits.plain(t.ips),
                digits.plain(t.snips),
                *[digits.plain(t.value)] * unseen,
            ]
            for t in result.truth
        ],
        caption
        + ["with unshown: the value with the documents that were not shown, which ips cannot see."]
        * unseen,
    )

"""`propensity`, and the test of given propensities that `diagnose` makes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ranklens.analysis import log_health
from ranklens.analysis.notices import Notices
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summaries import split_inputs
from ranklens.engine.tasks import Collector
from ranklens.errors import RanklensError
from ranklens.estimators.click_models import ClickModel
from ranklens.estimators.segments import segment_keys
from ranklens.estimators.traffic import TrafficCollector
from ranklens.fitting.curve import THIN, Fit, Unmeasurable, disagreement, fit_cascade, fit_positions
from ranklens.fitting.likelihood import Likelihood
from ranklens.fitting.pairs import Design, Evidence, PairCollector, evidence_in
from ranklens.logs.curves import check_key_names
from ranklens.logs.layout import Needs
from ranklens.results import Eta, Propensity, PropensityResult, SegmentLabels, segment_text
from ranklens.stats.distributions import critical_value
from ranklens.stats.tallies import Segment
from ranklens.storage.csv_text import csv_text
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions

_EXPERIMENT = (
    "One fixed ranker cannot tell position from quality. The smallest experiment that would: in "
    "a few percent of impressions, swap the top document with one at a random position, until "
    "each position has about 100 rewards on swapped documents. Logs of two rankers that served "
    "the same queries also do, as does shuffled traffic with --randomized --where."
)
_MORE_DATA = "Use a longer log, or fewer --by segments."


def _likelihoods(
    session: Session, pairs: Spill, segments: list[Segment]
) -> list[Likelihood | None]:
    evidence: dict[int, Evidence] = {}
    for found in session.workers.map(
        partial(evidence_in, pairs, session.scratch), partitions(pairs.rows)
    ):
        evidence |= {
            key: evidence[key] + own if key in evidence else own for key, own in found.items()
        }
    keys = segment_keys(segments).tolist()
    return [Likelihood(evidence[key], session.workers) if key in evidence else None for key in keys]


def _fit(likelihood: Likelihood | None, model: str) -> Fit:
    if likelihood is None:
        raise Unmeasurable("no shown row has both a query and a document")
    return fit_cascade(likelihood) if model == "cascade" else fit_positions(likelihood)


def check_propensities(
    session: Session, model: ClickModel, pairs: Spill | None, notices: Notices
) -> list[str]:
    """Warn where the log contradicts a curve. Returns the findings otherwise."""
    segments = [tuple(curve.segment.values()) for curve in model.curves]
    likelihoods = _likelihoods(session, pairs, segments) if pairs else []
    tested = [
        (curve, likelihood)
        for curve, likelihood in zip(model.curves, likelihoods, strict=False)
        if likelihood and likelihood.evidence.rewards.sum() >= 2 * THIN
    ]
    if not tested:
        return [
            "The propensities could not be tested. That takes a curve and a log in which a query's "
            "documents appear at several positions, or shuffled traffic with --randomized."
        ]
    wrong = [
        (c, likelihood, p)
        for c, likelihood in tested
        if (p := disagreement(likelihood, c, model.name)) is not None
    ]
    for curve, likelihood, p_value in wrong:
        try:
            law = _fit(likelihood, model.name).power_law
        except Unmeasurable:
            law = None
        where = f" for {segment_text(curve.segment)}" if curve.segment else ""
        sure = f"p = {p_value:.1g}" if p_value > 1e-6 else "p < 1e-6"
        better = f" They fit η = {law.eta:.2f}." if law else ""
        notices.add(
            "propensity_mismatch",
            f"Documents that moved between positions contradict the propensities{where} ({sure})."
            f"{better} Measure them with `ranklens propensity --output FILE`.",
        )
    return (
        []
        if wrong
        else ["Documents that moved between positions do not contradict the propensities."]
    )


def run(request: Request) -> PropensityResult:
    options, notices = request.options, Notices()
    design = Design(
        options.click_model or "pbm", options.randomized, list(dict.fromkeys(options.by))
    )
    check_key_names(design.by)
    with session_for(request) as session:
        logs, named = split_inputs(session.sources)
        if named:
            raise RanklensError(
                f"{named[0][0]} is a summary, which holds no documents. Give the logs."
            )
        roles = (
            {}
            if options.randomized
            else dict.fromkeys(("query", "doc"), "a fit without --randomized")
        )
        log = session.open_log(
            logs, Needs(roles, optional=("query", "doc"), labels=tuple(design.by)), {}
        )
        job: list[Callable[[Location], Collector]] = [
            partial(TrafficCollector, design.by),
            partial(PairCollector, design),
        ]
        if options.randomized and {"query", "doc"} <= set(log.layout.roles):
            job.append(partial(PairCollector, Design("pbm", False, [], "moves")))
        harvest, receipt = session.read(log, job)
        if "moves" in harvest.spills:
            _refuse_unshuffled(_likelihoods(session, harvest.spills["moves"], [()])[0])
        traffic = harvest.tallies.tables["traffic"].of(None)
        if not options.allow_gaps and (sign := log_health.sampling_sign(receipt.counts, traffic)):
            raise RanklensError(sign)
        segments = list(harvest.tallies.segments)
        fits: list[tuple[SegmentLabels | None, Fit]] = []
        for segment, likelihood in zip(
            segments, _likelihoods(session, harvest.spills["pairs"], segments), strict=True
        ):
            labels = dict(zip(design.by, segment, strict=True)) or None
            try:
                fits.append((labels, _fit(likelihood, design.model)))
            except Unmeasurable as reason:
                where = f" for {segment_text(labels)}" if labels else ""
                advice = (
                    _MORE_DATA if options.randomized or design.model == "cascade" else _EXPERIMENT
                )
                raise RanklensError(
                    f"This log cannot measure the propensities{where}: {reason}. {advice}"
                ) from None

        log_health.report_reading(notices, receipt.counts, traffic)
        if options.randomized:
            notices.add(
                "randomized",
                "This holds only if all of this traffic was shown in random order. Pick it with "
                "--where.",
            )
        else:
            notices.add(
                "personalised",
                "This assumes that a document's position for a query does not depend on who asked. "
                "Personalised order breaks the method; use shuffled traffic then.",
            )
        multiplier = critical_value(1 - options.confidence)
        etas = [
            Eta(
                law.eta,
                law.eta - multiplier * law.std_error,
                law.eta + multiplier * law.std_error,
                law.p_value,
                law.largest_gap,
                labels,
            )
            for labels, fit in fits
            if (law := fit.power_law)
        ]
        points = [
            point
            for labels, fit in fits
            for point in _points(fit, labels, multiplier, design.model)
        ]
        settings = {
            "columns": log.columns,
            "click_model": design.model,
            "randomized": options.randomized,
            "by": design.by,
            "where": list(options.where),
            "confidence": options.confidence,
        }
        result = PropensityResult(
            _answer(points, etas),
            log_health.log_size(receipt.counts, traffic),
            settings,
            points,
            etas[0] if etas and not design.by else None,
            etas,
            notices.warnings,
            notices.notes,
            log_health.public_counts(receipt.counts, traffic),
        )
        if output := session.outputs.get("--output"):
            output.write(_curve_file(result, [fit for _, fit in fits]))
        return result


def _refuse_unshuffled(likelihood: Likelihood | None) -> None:
    """Of a fixed order, `--randomized` would give back the click-through curve."""
    if likelihood and likelihood.evidence.unmoved > max(THIN, likelihood.evidence.rewards.sum()):
        raise RanklensError(
            "--randomized: this traffic was not shuffled, as most rewarded documents stood at "
            f"one position every time. Pick the shuffled part with --where. {_EXPERIMENT}"
        )


def _points(
    fit: Fit, labels: SegmentLabels | None, multiplier: float, model: str
) -> list[Propensity]:
    spreads = np.exp(multiplier * np.linalg.norm(fit.curve.loadings, axis=1)).tolist()
    most = 1.0 if model == "cascade" else np.inf
    return [
        Propensity(position, value, value / spread, min(value * spread, most), source, labels)
        for position, (value, spread, source) in enumerate(
            zip(fit.curve.values, spreads, fit.sources, strict=True), 1
        )
    ]


def _curve_file(result: PropensityResult, fits: list[Fit]) -> str:
    notes = [
        {
            "tail_eta": fit.curve.tail_eta,
            "error_loadings": " ".join(f"{value + 0.0:.5g}" for value in row),
        }
        for fit in fits
        for row in fit.curve.loadings
    ]
    return csv_text([row | note for row, note in zip(result.rows(), notes, strict=True)])


def _answer(points: list[Propensity], etas: list[Eta]) -> str:
    def prefix(segment: SegmentLabels | None) -> str:
        return f"{segment_text(segment)}: " if segment else ""

    if not etas:
        tops = (point for point in points if point.position == 1)
        return "\n".join(
            f"{prefix(p.segment)}After a reward at the top, {p.propensity:.0%} of users go on "
            "reading."
            for p in tops
        )
    lines = []
    for eta in etas:
        fits = (
            "fits the measured curve"
            if eta.p_value >= 0.01
            else "misses the measured curve, so prefer the file from --output"
        )
        lines.append(
            f"{prefix(eta.segment)}Attention falls with position as η = {eta.value:.2f} (interval "
            f"{eta.ci_low:.2f} to {eta.ci_high:.2f}). That power law {fits} (p = "
            f"{eta.p_value:.2g}, largest gap {eta.largest_gap:.2f})."
        )
    return "\n".join(lines)

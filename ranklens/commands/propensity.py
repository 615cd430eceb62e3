"""`propensity`: one pass to the table of pairs, then a fit per segment."""

from functools import partial

from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summaries import split_inputs
from ranklens.diagnostics import log_health
from ranklens.diagnostics.curves import SegmentFits, curve_file, propensity_result
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.errors import RanklensError
from ranklens.io.columns.layout import Needs
from ranklens.io.inputs.curves import check_key_names
from ranklens.propensities.curve import THIN, Unmeasurable, fit_curve
from ranklens.propensities.likelihood import likelihoods_of
from ranklens.propensities.pairs import Design, PairCollector
from ranklens.results.base import segment_text
from ranklens.results.propensities import PropensityResult
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import PartialResult

_PAIR_ROLES = ("query", "doc")
_EXPERIMENT = (
    "One fixed ranker cannot tell position from quality. The smallest experiment that would: in "
    "a few percent of impressions, swap the top document with one at a random position, until "
    "each position has about 100 rewards on swapped documents. Logs of two rankers that served "
    "the same queries also do, as does shuffled traffic with --randomized --where."
)
_MORE_DATA = "Use a longer log, or fewer --by segments."


def run(request: Request) -> PropensityResult:
    options = request.options
    by = list(dict.fromkeys(options.by))
    design = Design(options.click_model or "pbm", options.randomized, by)
    check_key_names(by)
    with session_for(request) as session:
        logs, named = split_inputs(session.sources)
        if named:
            raise RanklensError(f"{named[0][0]} is a summary, which holds no documents.")
        needed = {} if design.shuffled else dict.fromkeys(_PAIR_ROLES, "a fit without --randomized")
        log = session.open_log(logs, Needs(needed, optional=_PAIR_ROLES, labels=tuple(by)), {})
        job: Job = [partial(TrafficCollector, by), partial(PairCollector, design)]
        if design.shuffled and set(_PAIR_ROLES) <= set(log.layout.roles):
            job.append(partial(PairCollector, Design("pbm", name="moves")))
        collected, stats = session.read(log, job)

        assert collected.aggregates.traffic
        traffic, counts = collected.aggregates.traffic.of(None), stats.counts
        if not options.allow_gaps and (sign := log_health.sampling_sign(counts, traffic)):
            raise RanklensError(sign)
        if "moves" in collected.spills:
            _refuse_unshuffled(session, collected.spills["moves"])
        fits, notices = _fits(session, design, collected), Notices()
        log_health.report_reading(notices, counts, traffic)
        settings = {
            "columns": log.columns,
            "click_model": design.model,
            "randomized": design.shuffled,
            "by": by,
            "where": list(options.where),
            "confidence": options.confidence,
        }
        size = log_health.log_size(counts, traffic)
        public = log_health.public_counts(counts, traffic)
        result = propensity_result(fits, settings, size, public, notices)
        if output := session.outputs.get("--output"):
            output.write(curve_file(result))
        return result


def _fits(session: Session, design: Design, collected: PartialResult) -> SegmentFits:
    segments, fits = collected.aggregates.segments, []
    found = likelihoods_of(collected.spills["pairs"], segments, session.workers, session.scratch)
    for segment, likelihood in zip(segments, found, strict=True):
        labels = dict(zip(design.by, segment, strict=True)) or None
        try:
            fits.append((labels, fit_curve(likelihood, design.model)))
        except Unmeasurable as reason:
            where = f" for {segment_text(labels)}" if labels else ""
            advice = _MORE_DATA if design.shuffled or design.model == "cascade" else _EXPERIMENT
            raise RanklensError(
                f"This log cannot measure the propensities{where}: {reason}. {advice}"
            ) from None
    return fits


def _refuse_unshuffled(session: Session, moves: Spill) -> None:
    """Of a fixed order, `--randomized` would give back the click-through curve."""
    (found,) = likelihoods_of(moves, [()], session.workers, session.scratch)
    if found and found.counts.unmoved > max(THIN, found.counts.rewards.sum()):
        raise RanklensError(
            "--randomized: this traffic was not shuffled, as most rewarded documents stood at "
            f"one position every time. Pick the shuffled part with --where. {_EXPERIMENT}"
        )

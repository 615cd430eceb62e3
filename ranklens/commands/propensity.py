"""`propensity`: one pass to the table of pairs, then a fit per segment."""

from functools import partial

from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summaries import split_inputs
from ranklens.diagnostics import log_health
from ranklens.diagnostics.curves import curve_file, propensity_result
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.errors import RanklensError
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.inputs.curves import check_key_names
from ranklens.propensities.curve import THIN, Fit, Unmeasurable
from ranklens.propensities.experiment import PositionCounter, experiment_for
from ranklens.propensities.likelihood import Likelihood
from ranklens.propensities.measure import measure
from ranklens.propensities.merging import counts_by_segment
from ranklens.propensities.pairs import Design, PairCollector, check_arms
from ranklens.results.base import segment_text
from ranklens.results.propensities import PropensityResult
from ranklens.summary.aggregates import PartialResult

_MOVES = Design("pbm", name="moves")  # counted beside shuffled traffic, to check that it is


def run(request: Request) -> PropensityResult:
    options = request.options
    by = list(dict.fromkeys(options.by))
    design = Design(options.click_model or "pbm", options.randomized, by, options.arm)
    check_key_names(by)
    with session_for(request) as session:
        logs, named = split_inputs(session.sources)
        if named:
            raise RanklensError(f"{named[0][0]} is a summary, which holds no documents.")
        needed = {} if design.shuffled else dict.fromkeys(PAIR_ROLES, "a fit without --randomized")
        log = session.open_log(logs, Needs(needed, optional=PAIR_ROLES, labels=design.labels), {})
        job: Job = [partial(TrafficCollector, by), partial(PairCollector, design), PositionCounter]
        if design.shuffled and set(PAIR_ROLES) <= set(log.layout.roles):
            job.append(partial(PairCollector, _MOVES))
        collected, stats = session.read(log, job, learns=True)

        assert collected.aggregates.traffic
        traffic, counts = collected.aggregates.traffic.of(None), stats.counts
        if not options.allow_gaps and (sign := log_health.sampling_sign(counts, traffic)):
            raise RanklensError(sign)
        check_arms(design, collected)
        if _MOVES.name in collected.spills:
            _refuse_unshuffled(session, collected)
        fits, notices = _fits(session, design, collected), Notices()
        log_health.report_reading(notices, counts, traffic)
        settings = {
            "columns": log.columns,
            "click_model": design.model,
            "randomized": design.shuffled,
            "arm": design.arm,
            "by": by,
            "where": list(options.where),
            "confidence": options.confidence,
        }
        size = log_health.log_size(counts, traffic)
        public = log_health.public_counts(counts, traffic)
        result = propensity_result(fits, settings, size, public, notices)
        if output := session.outputs.get("--output"):
            # The file would carry the fault into verdicts that no longer show the warning.
            if holds := [hold for hold in notices.holds if hold.code not in options.allow]:
                waiver = f"To write the curve all the same, add --allow {holds[0].code}."
                raise RanklensError(f"{holds[0].message} {waiver}")
            output.write(curve_file(result))
        return result


def _fits(session: Session, design: Design, collected: PartialResult) -> list[Fit]:
    found, fits = measure(design, collected, session.workers, session.scratch), []
    for segment in collected.aggregates.segments:
        if isinstance(fit := found[segment], Unmeasurable):
            labels = dict(zip(design.by, segment, strict=True))
            where = f" for {segment_text(labels)}" if labels else ""
            advice = _advice(design, collected)
            raise RanklensError(f"This log cannot measure the propensities{where}: {fit}. {advice}")
        fits.append(fit)
    return fits


def _advice(design: Design, collected: PartialResult) -> str:
    more = "Use a longer log, or fewer --by segments." if design.by else "Use a longer log."
    if design.shuffled or design.model == "cascade":
        return more
    experiment = experiment_for(collected)
    if design.arm:
        return f"{more} If an arm was shuffled, --randomized --where fits it alone. {experiment}"
    advice = f"{experiment} The logs of two rankers that served the same queries also do."
    return f"{more} {advice}" if design.by else advice


def _refuse_unshuffled(session: Session, collected: PartialResult) -> None:
    """Of a fixed order, `--randomized` would give back the click-through curve."""
    counts = counts_by_segment(_MOVES, collected, session.workers, session.scratch)[()]
    if counts.unmoved > max(THIN, Likelihood.of(counts).rewards.sum()):
        raise RanklensError(
            "--randomized: this traffic was not shuffled, as most rewarded documents stood at one "
            f"position every time. Pick the shuffled part with --where. {experiment_for(collected)}"
        )

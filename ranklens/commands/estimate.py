"""`estimate`, `compare` and `diagnose`: from logs to a summary, then a result from that."""

from dataclasses import replace
from functools import partial

from ranklens.collectors.estimation import Estimation
from ranklens.collectors.movers import movers_in
from ranklens.collectors.pools import with_pooled
from ranklens.commands import reports, summaries
from ranklens.commands.session import Request, Session, session_for
from ranklens.diagnostics.mismatch import report_mismatch
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.errors import RanklensError
from ranklens.estimators.spec import EstimationSpec
from ranklens.inference.rows import View
from ranklens.io.formats.sources import Source
from ranklens.propensities.pairs import Design, PairCollector
from ranklens.results.estimates import Result
from ranklens.storage.spill import Spill
from ranklens.summary import saved
from ranklens.summary.aggregates import PartialResult
from ranklens.summary.summary import Summary


def run(command: str, request: Request) -> Result:
    options = request.options
    with session_for(request) as session:
        if save := session.outputs.get("--save"):
            summaries.check_replaceable(save)
        spec = EstimationSpec.of(options, session.scratch)
        summary, spills = _summary_of_inputs(command, session, spec)
        metrics = spec.metric_names if options.metric else []
        view = reports.view_of(summary, options, spec.names, metrics)
        if command == "diagnose":
            result = _diagnose(session, spec, view, spills)
        elif command == "compare":
            result = reports.compare_result(view, options)
        else:
            result = reports.estimate_result(view, options)
        if save:
            save.write(saved.to_json(summary))
        return result


def _summary_of_inputs(
    command: str, session: Session, spec: EstimationSpec
) -> tuple[Summary, dict[str, Spill]]:
    """Of the logs and the saved summaries together, with what the logs left for a later step."""
    options = session.options
    logs, named = summaries.split_inputs(session.sources)
    named = [(name, summaries.with_stated_missing(s, options.missing)) for name, s in named]
    if named and options.movers:
        raise RanklensError("--movers needs the logs, as summaries hold no queries.")
    if not logs:
        summaries.check_stated_options(spec, *named[0])
        return summaries.merge(named), {}
    if command == "compare":
        reports.check_gate(options, spec.names, bool(options.by), spec.settings().eta_assumed)
    spec = replace(spec, will_merge=bool(options.save or named))
    summary, spills = _summarise(session, spec, logs, command == "diagnose")
    return summaries.merge([*named, (logs[0].name, summary)]), spills


def _summarise(
    session: Session, spec: EstimationSpec, sources: list[Source], diagnosing: bool
) -> tuple[Summary, dict[str, Spill]]:
    options = session.options
    spec.check()
    testable = diagnosing and bool(spec.model.curves) and not options.probability
    pair_roles = ("query", "doc") if testable and not options.randomized else ()
    log = session.open_log(sources, spec.needs(pair_roles), spec.runs)
    default_unit = "user" if "user" in log.layout.roles else "impression"
    spec = replace(spec, cluster=options.cluster or default_unit)
    job: Job = [partial(Estimation, spec)]
    if testable and set(pair_roles) <= set(log.layout.roles):
        design = Design(options.click_model or "pbm", options.randomized, spec.model.key_columns)
        job.append(partial(PairCollector, design))
    collected, stats = session.read(log, job)
    summary = Summary(
        settings=spec.settings(),
        aggregates=with_pooled(spec, collected, session.workers),
        counts=dict(stats.counts),
        columns=log.columns | spec.renamed_columns,
        allow_gaps=options.allow_gaps,
    )
    if spec.will_merge:
        impressions = round(summary.table("traffic").total("impressions"))
        summary.fingerprints.append(summaries.fingerprint_of(log, stats, impressions))
    return summary, collected.spills


def _diagnose(
    session: Session, spec: EstimationSpec, view: View, spills: dict[str, Spill]
) -> Result:
    notices, checked, workers = Notices(), [], session.workers
    if view.summary.settings.click_model:
        options, collected = session.options, PartialResult(spills=spills)
        design = Design(options.click_model or "pbm", options.randomized, spec.model.key_columns)
        curves = spec.model.curves
        checked = report_mismatch(notices, curves, design, collected, workers, session.scratch)
    result = reports.diagnose_result(view, session.options, notices, checked)
    if not (count := session.options.movers):
        return result
    movers = movers_in(spills["movers"], view.candidates, count, result.log.impressions, workers)
    return replace(result, movers=movers)

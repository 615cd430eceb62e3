"""`estimate`, `compare` and `diagnose`: from logs and summaries to one summary, then a result."""

from dataclasses import replace
from functools import cache

from ranklens.collectors.coverage import commonest_missing
from ranklens.collectors.movers import movers_in
from ranklens.commands import summaries
from ranklens.commands.patterns import with_patterns_expanded
from ranklens.commands.ratings import RatingStep
from ranklens.commands.reports import Report, check_baseline, check_gate
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summarising import Summarised, summarise
from ranklens.diagnostics.mismatch import report_mismatch
from ranklens.diagnostics.notices import Notices
from ranklens.errors import RanklensError
from ranklens.estimators.spec import EstimationSpec
from ranklens.inference.adjustment import Adjust, Adjustment
from ranklens.inference.analysis import Analysis
from ranklens.results.estimates import Result
from ranklens.summary import saved
from ranklens.summary.keys import GOAL


def run(command: str, request: Request) -> Result:
    with session_for(request) as session:
        save = session.outputs.get("--save")
        logs, named = summaries.split_inputs(session.sources)
        options = with_patterns_expanded(request.options, logs, [own for _, own in named])
        session, notices = replace(session, options=options), Notices()
        spec = EstimationSpec.of(options, session.scratch)
        spec = replace(spec, judging=command == "compare", will_merge=bool(save or named))
        if named and options.movers:
            raise RanklensError("--movers needs the logs, as summaries hold no queries.")
        named = [(name, summaries.with_stated_missing(own, options.missing)) for name, own in named]
        read, ratings = None, RatingStep.of(session, spec, with_summaries=bool(named))
        if logs:
            check_baseline(options, spec.names)
            if spec.judging:
                check_gate(options, spec.names, bool(options.by))
            dated = "--html" in request.other_outputs
            read = summarise(
                session, spec, logs, notices, ratings, command == "diagnose", period=dated
            )
            named.append((logs[0].name, read.summary))
        else:
            summaries.check_stated_options(spec, *named[0])
        summary = summaries.merge(named)

        settings = summary.settings
        analysis = Analysis(
            summary,
            options,
            candidates=spec.names or list(settings.rankers),
            metrics=spec.metric_names if options.metric else settings.metrics,
            # A guardrail that was saved is never dropped for not being named again.
            rewards=[GOAL, *settings.guardrails],
            clipped=bool(settings.clip) and not spec.judging,
            adjust=_rated(session, ratings, read, notices) if ratings and read else None,
        )
        check_baseline(options, analysis.candidates)
        queries = commonest_missing(read.collected.spills, spec.names) if read else {}
        report = Report(analysis, notices, queries)
        if command == "diagnose":
            result = _diagnose(session, report, read)
        else:
            result = report.compare() if spec.judging else report.estimate()
        if save:
            save.write(saved.to_json(summary))
        return result


def _rated(
    session: Session, ratings: RatingStep, read: Summarised, notices: Notices
) -> Adjust | None:
    """Writes any pairs to rate. Returns what any ratings add to each comparison."""
    noticed, valuation = ratings.finish(session, read.spec, read.log, read.collected)
    for notice in (*noticed.warnings, *noticed.notes):
        notices.add(notice.code, notice.message)
    if valuation is None:
        return None

    @cache
    def adjust(ranker: str, baseline: str, curve: str) -> Adjustment | None:
        assumption = read.spec.assumptions[GOAL][curve]
        return valuation.adjustment(ranker, baseline, assumption.own.get(ranker, assumption.model))

    return adjust


def _diagnose(session: Session, report: Report, read: Summarised | None) -> Result:
    settings, workers, findings = report.analysis.summary.settings, session.workers, []
    if (settings.propensities or {}).get("measured"):
        findings = ["Position bias was measured from this log, so there is no given curve to test."]
    elif read and read.design:
        curves = read.spec.model.curves
        findings = report_mismatch(
            report.notices, curves, read.design, read.collected, workers, session.scratch
        )
    elif settings.propensities:
        findings = [
            "The propensities were not tested. That takes a curve, and a log with queries "
            "and documents."
        ]
    result = report.diagnose(findings)
    if not (read and (count := session.options.movers)):
        return result
    sums, rankers = read.collected.spills["movers"], report.analysis.challengers
    return replace(result, movers=movers_in(sums, rankers, count, result.log.impressions, workers))

"""`estimate`, `compare` and `diagnose`: one pass to a summary, then a result from it."""

from dataclasses import replace
from functools import partial

from ranklens.arrays.rows import Rows
from ranklens.commands import reports, summaries
from ranklens.commands.planning import Intent
from ranklens.commands.session import Request, Session, session_for
from ranklens.diagnostics.curves import report_mismatch
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.engine.workers import dealt
from ranklens.errors import RanklensError
from ranklens.estimators.ips import IpsCollector
from ranklens.estimators.movers import Movers
from ranklens.estimators.plan import Plan
from ranklens.estimators.pooled import Pool
from ranklens.estimators.randomised import RandomisedCollector
from ranklens.inference.rows import View
from ranklens.io.columns.values import id_text
from ranklens.io.formats.sources import Source
from ranklens.propensities.likelihood import likelihoods_of
from ranklens.propensities.pairs import Design, PairCollector
from ranklens.results.diagnosis import Mover
from ranklens.results.estimates import Result
from ranklens.storage.spill import Spill, partitions
from ranklens.summary import saved
from ranklens.summary.aggregates import Aggregates, PartialResult
from ranklens.summary.summary import Summary


def run(command: str, request: Request) -> Result:
    options = request.options
    with session_for(request) as session:
        if save := session.outputs.get("--save"):
            summaries.check_replaceable(save)
        intent = Intent.of(options, session.scratch)
        summary, spills = _summary_of_inputs(command, session, intent)
        metrics = list(map(str, intent.stated_metrics))
        view = reports.view_of(summary, options, intent.names, metrics)
        if command == "diagnose":
            result = _diagnose(session, intent, view, spills)
        elif command == "compare":
            result = reports.compare_result(view, options)
        else:
            result = reports.estimate_result(view, options)
        if save:
            save.write(saved.to_json(summary))
        return result


def _summary_of_inputs(
    command: str, session: Session, intent: Intent
) -> tuple[Summary, dict[str, Spill]]:
    """Of the logs and the saved summaries together, with what the logs left for a later step."""
    options = session.options
    logs, named = summaries.split_inputs(session.sources)
    named = [(name, summaries.with_stated_missing(s, options.missing)) for name, s in named]
    if named and options.movers:
        raise RanklensError("--movers needs the logs, as summaries hold no queries.")
    if not logs:
        summaries.check_stated_options(intent, *named[0])
        return summaries.merge(named), {}
    if command == "compare":
        reports.check_gate(options, intent.names, bool(options.by), intent.settings("").eta_assumed)
    will_merge = bool(options.save or named)
    summary, spills = _summarise(session, intent, logs, command == "diagnose", will_merge)
    return summaries.merge([*named, (logs[0].name, summary)]), spills


def _summarise(
    session: Session, intent: Intent, sources: list[Source], diagnosing: bool, will_merge: bool
) -> tuple[Summary, dict[str, Spill]]:
    options, model = session.options, intent.model
    intent.check()
    testable = diagnosing and bool(model.curves)
    pair_roles = ("query", "doc") if testable and not options.randomized else ()
    log = session.open_log(sources, intent.needs(pair_roles, fingerprints=will_merge), intent.runs)
    cluster = options.cluster or ("user" if "user" in log.layout.roles else "impression")
    plan = intent.plan(cluster, any_baseline=will_merge)
    job: Job = [partial(RandomisedCollector if options.probability else IpsCollector, plan)]
    if testable and set(pair_roles) <= set(log.layout.roles):
        design = Design(model.name, options.randomized, model.key_columns)
        job.append(partial(PairCollector, design))
    collected, stats = session.read(log, job)

    impressions = round(collected.aggregates.tables["traffic"].total("impressions"))
    summary = Summary(
        intent.settings(cluster),
        _with_pooled(session, plan, collected) if plan.pooled else collected.aggregates,
        dict(stats.counts),
        log.columns | intent.renamed_columns,
        options.allow_gaps,
        [summaries.fingerprint_of(log, stats, impressions)] if will_merge else [],
    )
    return summary, collected.spills


def _with_pooled(session: Session, plan: Plan, collected: PartialResult) -> Aggregates:
    sums, rewards = collected.spills["pool"], collected.spills["pool rewards"]
    pool = Pool(plan, collected.aggregates.segments, sums, rewards)
    parts = partitions(max(2 * sums.rows, rewards.rows))
    pooled = session.workers.map(pool.aggregates, dealt(parts, 4 * session.workers.jobs))
    return Aggregates.merged([collected.aggregates, *pooled])


def _diagnose(session: Session, intent: Intent, view: View, spills: dict[str, Spill]) -> Result:
    notices, checked = Notices(), []
    if view.summary.settings.click_model:
        segments = [tuple(curve.segment.values()) for curve in intent.model.curves]
        found = likelihoods_of(
            spills.get("pairs", Spill()), segments, session.workers, session.scratch
        )
        checked = report_mismatch(notices, intent.model, found)
    result = reports.diagnose_result(view, session.options, notices, checked)
    if not session.options.movers:
        return result
    movers = Movers(spills["movers"], session.options.movers)
    finalists = session.workers.map(movers.finalists, partitions(movers.sums.rows))
    queries = Rows.concat([rows for rows in finalists if rows])
    listed = [
        _mover(ranker, queries, row, result.log.impressions)
        for ranker in view.candidates
        for row in movers.ends(queries, f"sum:gain:{ranker}").tolist()
    ]
    return replace(result, movers=listed)


def _mover(ranker: str, queries: Rows, row: int, all_impressions: int) -> Mover:
    query, gain = id_text(queries["query"][row].as_py()), float(queries[f"sum:gain:{ranker}"][row])
    impressions, rewarded = (round(queries[f"sum:{n}"][row]) for n in ("impressions", "rewarded"))
    return Mover(ranker, query, impressions, rewarded, gain / all_impressions, gain / impressions)

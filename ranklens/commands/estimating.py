"""`estimate`, `compare` and `diagnose`: one pass to a summary, then a result from it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ranklens.analysis import reports
from ranklens.analysis.notices import Notices
from ranklens.analysis.rows import View
from ranklens.arrays.rows import Rows
from ranklens.commands import summaries
from ranklens.commands.measuring import check_propensities
from ranklens.commands.planning import Intent
from ranklens.commands.session import Request, Session, session_for
from ranklens.engine.tasks import Collector
from ranklens.errors import RanklensError
from ranklens.estimators.ips import IpsCollector
from ranklens.estimators.movers import Movers
from ranklens.estimators.plan import Plan
from ranklens.estimators.pooled import Pool
from ranklens.estimators.randomised import RandomisedCollector
from ranklens.fitting.pairs import Design, PairCollector
from ranklens.logs.sources import Source
from ranklens.logs.values import id_text
from ranklens.results import Mover, Result
from ranklens.stats import saved
from ranklens.stats.summary import Summary
from ranklens.stats.tallies import Harvest, Tallies
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions


def run(command: str, request: Request) -> Result:
    options = request.options
    with session_for(request) as session:
        if save := session.outputs.get("--save"):
            summaries.check_replaceable(save)
        intent = Intent.of(options, session.scratch)
        logs, named = summaries.split_inputs(session.sources)
        named = [(name, summaries.with_stated_missing(s, options.missing)) for name, s in named]
        if named and options.movers:
            raise RanklensError("--movers needs the logs, as summaries hold no queries.")
        spills: dict[str, Spill] = {}
        if logs:
            if command == "compare":
                assumed = intent.settings("").eta_assumed
                reports.check_gate(
                    options, [r.name for r in intent.rankers], bool(options.by), assumed
                )
            summary, spills = _summarise(
                session, intent, logs, command == "diagnose", bool(save or named)
            )
            named.append((logs[0].name, summary))
        else:
            summaries.check_stated_options(intent, *named[0])
        summary = summaries.merge(named)
        view = reports.view_of(
            summary,
            options,
            [r.name for r in intent.rankers],
            list(map(str, intent.stated_metrics)),
        )
        if command == "diagnose":
            result = _diagnose(session, intent, view, spills)
        else:
            result = (reports.compare_result if command == "compare" else reports.estimate_result)(
                view, options
            )
        if save:
            save.write(saved.to_json(summary))
        return result


def _summarise(
    session: Session, intent: Intent, sources: list[Source], diagnosing: bool, will_merge: bool
) -> tuple[Summary, dict[str, Spill]]:
    options = session.options
    intent.check()
    testable = diagnosing and bool(intent.model.curves)
    pair_roles = ("query", "doc") if testable and not options.randomized else ()
    log = session.open_log(sources, intent.needs(pair_roles, fingerprints=will_merge), intent.runs)
    cluster = options.cluster or ("user" if "user" in log.layout.roles else "impression")
    plan = intent.plan(cluster, any_baseline=will_merge)
    job: list[Callable[[Location], Collector]] = [
        partial(RandomisedCollector if options.probability else IpsCollector, plan)
    ]
    if testable and set(pair_roles) <= set(log.layout.roles):
        job.append(
            partial(
                PairCollector,
                Design(intent.model.name, options.randomized, intent.model.key_columns),
            )
        )
    harvest, receipt = session.read(log, job)
    impressions = round(harvest.tallies.tables["traffic"].total("impressions"))
    summary = Summary(
        intent.settings(cluster),
        _with_pooled(session, plan, harvest) if plan.pooled else harvest.tallies,
        dict(receipt.counts),
        log.columns
        | {
            f"{r.kind}.{r.name}": r.source
            for r in plan.rankers
            if isinstance(r.source, str) and r.source != r.name
        },
        options.allow_gaps,
        [summaries.fingerprint_of(log, receipt, impressions)] if will_merge else [],
    )
    return summary, harvest.spills


def _with_pooled(session: Session, plan: Plan, harvest: Harvest) -> Tallies:
    pool = Pool(
        plan, harvest.tallies.segments, harvest.spills["pool"], harvest.spills["pool rewards"]
    )
    parts = partitions(max(2 * pool.sums.rows, pool.rewards.rows))
    count = min(len(parts), 4 * session.workers.jobs)
    pooled = session.workers.map(pool.tallies, [parts[i::count] for i in range(count)])
    return Tallies.merged([harvest.tallies, *pooled])


def _diagnose(session: Session, intent: Intent, view: View, spills: dict[str, Spill]) -> Result:
    notices = Notices()
    checked = (
        check_propensities(session, intent.model, spills.get("pairs"), notices)
        if view.summary.settings.click_model
        else []
    )
    result = reports.diagnose_result(view, session.options, notices, checked)
    if not session.options.movers:
        return result
    movers = Movers(spills["movers"], session.options.movers)
    found = session.workers.map(movers.finalists, partitions(movers.sums.rows))
    queries = Rows.concat([rows for rows in found if rows])
    listed = []
    for ranker in view.candidates:
        column = f"sum:gain:{ranker}"
        for row in sorted(
            movers.ends(queries, column).tolist(), key=lambda row: -queries[column][row].round(9)
        ):
            gain, impressions = float(queries[column][row]), round(queries["sum:impressions"][row])
            query, rewarded = (
                id_text(queries["query"][row].as_py()),
                round(queries["sum:rewarded"][row]),
            )
            listed.append(
                Mover(
                    ranker,
                    query,
                    impressions,
                    rewarded,
                    gain / result.log.impressions,
                    gain / impressions,
                )
            )
    return replace(result, movers=listed)

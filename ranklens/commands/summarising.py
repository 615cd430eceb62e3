"""From logs to a summary: one pass where that can both fit a curve and judge under it, else two."""

from dataclasses import dataclass, replace
from functools import partial

from ranklens.click_models.basis import Assumption
from ranklens.collectors.estimation import Estimation, MakeCollector, collectors_for, learns
from ranklens.collectors.extremes import with_extremes
from ranklens.collectors.held_rows import with_held_rows
from ranklens.collectors.pairs import CHANGES, Pairs
from ranklens.collectors.pools import with_pooled
from ranklens.collectors.traffic import KEPT_TRAFFIC, Traffic
from ranklens.commands.curves import Fitter, design_of, with_fits
from ranklens.commands.ratings import RatingStep
from ranklens.commands.session import Session
from ranklens.commands.summaries import fingerprint_of
from ranklens.diagnostics.notices import Notices
from ranklens.errors import RanklensError
from ranklens.estimators.base import RowSet
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.formats.sources import Source
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.log import Log
from ranklens.propensities.pairs import Design, check_arms
from ranklens.summary.aggregates import TRAFFIC, PartialResult
from ranklens.summary.keys import SHOWN
from ranklens.summary.summary import ALL_TRAFFIC, Summary, period_of


@dataclass(frozen=True)
class Summarised:
    """The summary, with what only the logs can tell."""

    summary: Summary
    spec: EstimationSpec  # with the curves that were fitted
    log: Log
    collected: PartialResult
    design: Design | None  # of the pairs that were counted


def summarise(
    session: Session,
    spec: EstimationSpec,
    sources: list[Source],
    notices: Notices,
    ratings: RatingStep | None,
    testing: bool = False,
    period: bool = False,
) -> Summarised:
    """With `testing`, pairs are counted even where a curve is given and none is fitted."""
    spec.check()
    options, fitting = spec.options, _wants_fit(spec)
    design = None
    if fitting or (testing and spec.model.curves and not options.probability):
        challengers = [name for name in spec.names if name != options.baseline]
        design = design_of(options, spec.given, challengers if fitting else [])
    needs = replace(spec.needs(), period=period or spec.will_merge)
    if design and design.arm:
        roles = dict.fromkeys(PAIR_ROLES, "--arm")
        needs = replace(
            needs,
            lenient_roles=roles | dict(needs.lenient_roles),
            labels={design.arm: "--arm"} | spec.labels,
        )
    elif design and not design.shuffled:
        needs = replace(needs, optional=(*needs.optional, *PAIR_ROLES))
    log = session.open_log(sources, ratings.needs(needs, spec) if ratings else needs, spec.runs)
    further: list[MakeCollector] = [ratings.collector] if ratings else []
    default_unit = "user" if "user" in log.layout.roles else "impression"
    spec = replace(spec, cluster=options.cluster or default_unit)
    if design and not design.shuffled and not set(PAIR_ROLES) <= set(log.layout.roles):
        design = None
        if spec.given.basis is None and spec.propensities:
            why = {"unmeasured": "that takes a query and a document column"}
            spec = replace(spec, propensities=spec.propensities | why)

    if design and fitting:
        spec, collected, stats = _fit_and_estimate(session, spec, log, design, notices, further)
    else:
        counting = [partial(Pairs, design)] if design else []
        collected, stats = _read(session, spec, log, [*collectors_for(spec), *counting, *further])
        if design:
            check_arms(design, collected)
    aggregates = with_extremes(spec, with_pooled(spec, collected, session.workers))
    aggregates.tables.pop(CHANGES, None)
    summary = Summary(
        settings=spec.settings(),
        aggregates=aggregates,
        counts=dict(stats.counts),
        columns=log.columns | spec.renamed_columns,
        allow_gaps=options.allow_gaps,
        period=period_of(stats.period),
    )
    _check_trust_units(spec, summary)
    if spec.will_merge:
        impressions = round(summary.all_traffic.total("impressions"))
        summary.fingerprints.append(fingerprint_of(log, stats, impressions))
    return Summarised(summary, spec, log, collected, design)


def _wants_fit(spec: EstimationSpec) -> bool:
    if spec.options.probability:
        return False
    checks_given = spec.judging and (spec.will_merge or not spec.options.trust_propensities)
    return spec.given.basis is None or checks_given


def _read(
    session: Session, spec: EstimationSpec, log: Log, collectors: list[MakeCollector]
) -> tuple[PartialResult, ReadStats]:
    few_shards = learns(collectors) or bool(spec.options.by)
    collected, stats = session.read(log, [partial(Estimation, spec, collectors)], few_shards)
    tables = collected.aggregates.tables
    if spec.options.missing == "skip":
        if KEPT_TRAFFIC not in tables:
            raise RanklensError(
                "--missing skip leaves no impression, as no query is ranked by every candidate. "
                "Check that the runs and the log spell their ids alike."
            )
        tables[ALL_TRAFFIC], tables[TRAFFIC] = tables[TRAFFIC], tables.pop(KEPT_TRAFFIC)
    return collected, stats


def _fit_and_estimate(
    session: Session,
    spec: EstimationSpec,
    log: Log,
    design: Design,
    notices: Notices,
    further: list[MakeCollector],
) -> tuple[EstimationSpec, PartialResult, ReadStats]:
    """`further` collectors need the final curves."""
    holding = _can_hold(spec) and not further
    first, collectors = spec, list[MakeCollector]([Traffic])
    if holding:  # the flat curve still ends where a given one does
        flat = {SHOWN: Assumption(spec.model.raised(0), "flat")}
        first = replace(spec, assumptions=dict.fromkeys(spec.rewards, flat))
        collectors = collectors_for(first, holding=True)
    counted, stats = _read(session, first, log, [*collectors, partial(Pairs, design)])
    spec = with_fits(spec, Fitter(session, design, counted, notices), counted)
    if holding and _can_hold(spec):
        return spec, with_held_rows(spec, counted, session.workers, session.scratch), stats
    collected, stats = _read(session, spec, log, [*collectors_for(spec), *further])
    return spec, replace(collected, spills=counted.spills | collected.spills), stats


def _can_hold(spec: EstimationSpec) -> bool:
    """Whether the rewarded rows, with their positions and discounts, are all that a curve needs."""
    plain = all(e.rows is RowSet.REWARDED and not (e.pooled or e.columns) for e in spec.estimators)
    trusting = any(model.has_trust_bias for model in spec.models)
    return plain and spec.by_position and not (trusting or spec.options.movers)


def _check_trust_units(spec: EstimationSpec, summary: Summary) -> None:
    traffic = summary.table("traffic")
    graded = traffic.total("reward_squared") != traffic.total("rewarded_rows")
    if graded and spec.given.model.has_trust_bias:
        raise RanklensError(
            "--propensities holds a trust bias, which is a rate of clicks, but these rewards are "
            "not all 0 or 1. Fit the curve on this reward with --arm, or delete the file's column "
            "of trust bias."
        )

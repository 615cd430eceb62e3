"""`backtest`: one pass over an A/B test's log, then each arm against the control."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ranklens.arrays import Array
from ranklens.backtesting.counting import HALVES, UNITS, ArmCollector, HalvesCollector
from ranklens.backtesting.gaps import NONE, Plan, gap_sums
from ranklens.backtesting.matchups import control_groups, matchups_of
from ranklens.click_models.base import ClickModel
from ranklens.click_models.given import given_model
from ranklens.click_models.position_based import PositionBased
from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summaries import split_inputs
from ranklens.diagnostics import backtests, log_health
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.errors import RanklensError
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.curve import Fit
from ranklens.propensities.measure import measure
from ranklens.propensities.pairs import Design, check_arm_count
from ranklens.results.backtests import BacktestResult
from ranklens.summary.aggregates import PartialResult, Segment


def run(request: Request) -> BacktestResult:
    options = request.options
    if not options.arm:
        raise RanklensError("backtest needs --arm COLUMN, which names each impression's arm.")
    if options.click_model == "cascade":
        raise RanklensError(
            "backtest is for the position-based click model, so drop --click-model."
        )
    design = Design("pbm", by=list(dict.fromkeys(options.by)), arm=options.arm, subsets=HALVES)
    with session_for(request) as session:
        logs, named = split_inputs(session.sources)
        if named:
            raise RanklensError(f"{named[0][0]} is a summary, which holds no documents.")
        given, recorded = _given(session)
        columns = [*dict.fromkeys([*design.by, *(given.key_columns if given else ())]), options.arm]
        needs = Needs(
            dict.fromkeys(PAIR_ROLES, "backtest"), optional=("user",), labels=tuple(columns)
        )
        log = session.open_log(logs, needs, {})
        job: Job = [partial(ArmCollector, columns, given), partial(TrafficCollector, columns)]
        if not given:
            job.append(partial(HalvesCollector, design))
        collected, stats = session.read(log, job, learns=True)

        assert collected.aggregates.traffic
        traffic, notices = collected.aggregates.traffic.of(None), Notices()
        if not options.allow_gaps and (sign := log_health.sampling_sign(stats.counts, traffic)):
            raise RanklensError(sign)
        log_health.report_reading(notices, stats.counts, traffic)
        groups = collected.aggregates.segments
        check_arm_count(options.arm, len({group[-1] for group in groups if group[-1]}), least=2)
        matchups = matchups_of(groups, design.by, options.control)
        if given:
            curves, index = _stated_curves(given, columns, groups)
        else:
            curves, index = _cross_fitted_curves(session, design, collected)
        # Trust bias is a rate of clicks, each of which is taken to be of the usual worth.
        worth = traffic.total("reward") / max(traffic.total("rewarded_rows"), 1)
        curves = PositionBased(curves).with_trust_times(worth).curves
        plan = Plan(control_groups(matchups, groups), curves, index)
        judge = backtests.Judge(
            plan,
            sums=gap_sums(plan, collected, session.workers),
            units=collected.aggregates.tables[UNITS],
            confidence=options.confidence,
            family=len(matchups),
        )
        holds = [hold.code for hold in notices.holds if hold.code not in options.allow]
        rows = [backtests.held(judge.row(matchup), holds) for matchup in matchups]
        return BacktestResult(
            answer=backtests.answer_of(rows, not given, notices),
            log=log_health.log_size(stats.counts, traffic),
            settings={
                "columns": log.columns,
                "arm": options.arm,
                "control": options.control,
                "propensities": recorded,
                "cluster": "user" if "user" in log.layout.roles else "impression",
                "by": list(design.by),
                "where": list(options.where),
                "confidence": options.confidence,
                "allow": list(options.allow),
            },
            backtests=rows,
            warnings=notices.warnings,
            notes=notices.notes,
            counts=log_health.public_counts(stats.counts, traffic),
        )


def _given(session: Session) -> tuple[ClickModel | None, dict[str, Any]]:
    """The curves to test, or None to measure them, and how the settings record that."""
    model, recorded = given_model(session.options, session.scratch)
    assert recorded
    if recorded.get("assumed"):
        return None, {"cross_fitted": True}
    if "eta_range" in recorded or not model.curves:
        raise RanklensError(
            "backtest tests one curve. Give one number for --eta, or --propensities, or neither."
        )
    if session.options.arm in model.key_columns:
        raise RanklensError(
            "--propensities has a curve for each arm, but a prediction knows only the control. "
            "Give one curve for all arms."
        )
    return model, recorded


def _stated_curves(
    model: ClickModel, columns: list[str], groups: Sequence[Segment]
) -> tuple[Sequence[Curve], Array]:
    numbers = {tuple(curve.segment.values()): n for n, curve in enumerate(model.curves)}
    places = [columns.index(column) for column in model.key_columns]
    index = [numbers[tuple(group[place] for place in places)] for group in groups]
    return model.curves, np.column_stack([index] * len(HALVES))


def _cross_fitted_curves(
    session: Session, design: Design, collected: PartialResult
) -> tuple[Sequence[Curve], Array]:
    """For each half of the queries, the other half's fit: between arms, or else as observed."""
    groups, curves = collected.aggregates.segments, list[Curve]()
    index = np.full((len(groups), len(HALVES)), NONE)
    for half, other in enumerate(reversed(HALVES)):
        numbers: dict[Segment, int] = {}
        for way in (design, replace(design, arm=None)):
            fits = measure(way, collected, session.workers, session.scratch, other)
            for segment, fit in fits.items():
                if isinstance(fit, Fit) and segment not in numbers:
                    numbers[segment] = len(curves)
                    curves.append(fit.curve)
            if len(numbers) == len(fits):
                break
        index[:, half] = [numbers.get(group[:-1], NONE) for group in groups]
    return curves, index

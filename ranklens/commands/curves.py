"""Measures position bias from the log in hand, for the commands that need a curve."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ranklens.click_models.base import ClickModel
from ranklens.click_models.basis import OWN_FIT_BELOW, Given, Measured, assumptions_for
from ranklens.click_models.given import MODELS, described, given_bias
from ranklens.collectors.pairs import CHANGES
from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Session
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.estimators.spec import EstimationSpec
from ranklens.inference.sentences import basis_in_words
from ranklens.io.log import Log
from ranklens.options import Options
from ranklens.propensities.curve import Fit
from ranklens.propensities.measure import measure
from ranklens.propensities.pairs import Design, PairCollector, check_arms
from ranklens.summary.aggregates import PartialResult
from ranklens.summary.keys import GOAL

declare("thin_arms", Severity.WARNING, "The arms are too thin for a fit between them.")


def design_of(options: Options, given: Given, subsets: list[str]) -> Design:
    """A given curve for each segment is met by a fit for each."""
    model = given.model
    return Design(model.name, options.randomized, model.key_columns, options.arm, tuple(subsets))


class Fitter:
    """The fits that one pass's counts give."""

    def __init__(
        self, session: Session, design: Design, collected: PartialResult, notices: Notices
    ) -> None:
        check_arms(design, collected)
        self._session = session
        self._design = design
        self._collected = collected
        self._notices = notices
        self.why_not = ""  # of the first fit that failed

    def _model(self, design: Design, subset: str | None, fallback: ClickModel) -> ClickModel | None:
        """A segment that cannot be fitted keeps the fallback's curve."""
        found = measure(
            design, self._collected, self._session.workers, self._session.scratch, subset
        )
        fits = {segment: fit.curve for segment, fit in found.items() if isinstance(fit, Fit)}
        if not fits:
            self.why_not = self.why_not or str(next(iter(found.values()), ""))
            return None
        curves = list(fits.values())
        if design.by:
            curves = [fits.get(tuple(curve.segment.values()), curve) for curve in fallback.curves]
        name = zlib.crc32(str([round(x, 4) for c in curves for x in c.values]).encode()) | 1
        return MODELS[design.model](curves, fit=name)

    def measured(self, reward: str, given: Given, shares: Mapping[str, float]) -> Measured | None:
        design = replace(self._design, reward=reward)
        whole = self._model(design, None, given.model)
        if whole is None and design.arm:
            if reward == GOAL:
                text = f"--arm {design.arm} gave no fit between the arms: {self.why_not}."
                self._notices.add("thin_arms", text)
            design = replace(design, arm=None)
            whole = self._model(design, None, given.model)
        if whole is None:
            return None
        # Trust bias is fitted as a rate, and each such click is taken to be of the usual size.
        assert self._collected.aggregates.traffic
        traffic, which = self._collected.aggregates.traffic, () if reward == GOAL else (reward,)
        size = 1.0
        if ("reward", *which) in traffic.columns:
            size = traffic.total("reward", *which) / traffic.total("rewarded_rows", *which)
        own = {name: self._model(design, name, whole) for name in shares}
        return Measured(
            model=whole.with_trust_times(size),
            basis="randomised" if design.arm or design.shuffled else "observed",
            changed_shares=shares,
            own={name: model.with_trust_times(size) for name, model in own.items() if model},
        )


def with_fits(spec: EstimationSpec, fitter: Fitter, collected: PartialResult) -> EstimationSpec:
    """With the curves that the verdict must hold under, now that the log has been counted."""
    changes = collected.aggregates.tables[CHANGES]
    shares = {
        column[1]: changes.total(*column) / changes.total("impressions")
        for column in changes.columns[1:]
    }
    partial_shares = {name: share for name, share in shares.items() if 0 < share < OWN_FIT_BELOW}
    of_goal = fitter.measured(GOAL, spec.given, partial_shares)
    basis, assumptions = assumptions_for(spec.given, of_goal)
    recorded = _recorded(spec.given, spec.propensities, of_goal, fitter.why_not) | {"basis": basis}
    by_reward = {GOAL: assumptions}
    for reward in spec.rewards[1:]:
        own = fitter.measured(reward, spec.given, partial_shares)
        if own is None and of_goal:  # the goal's curve is then no surer than an observed one
            own = Measured(of_goal.model.with_trust_times(0), "observed", partial_shares, {})
        by_reward[reward] = assumptions_for(spec.given.of(reward), own)[1]
    return replace(spec, assumptions=by_reward, propensities=recorded)


def _recorded(
    given: Given, recorded: dict[str, Any] | None, measured: Measured | None, why_not: str
) -> dict[str, Any]:
    if given.basis:
        return recorded or {}
    if measured is None:
        return (recorded or {}) | {"unmeasured": why_not}
    curves = described(measured.model.curves)
    return {"measured": True, "assumed": False, "curves": curves, "basis": measured.basis}


def curve_for_values(
    session: Session, log: Log, notices: Notices
) -> tuple[ClickModel, dict[str, Any]]:
    """The curve that was given, else the log's own, else η = 1; and its record for the settings.

    A fit takes a pass of its own. The log must have been opened with PAIR_ROLES and any --arm.
    """
    given, recorded = given_bias(session.options, session.scratch)
    measured, why_not = None, ""
    if given.basis is None:
        design = design_of(session.options, given, [])
        collected, _ = session.read(
            log, [partial(TrafficCollector, []), partial(PairCollector, design)], learns=True
        )
        fitter = Fitter(session, design, collected, notices)
        measured, why_not = fitter.measured(GOAL, given, {}), fitter.why_not
    model = measured.model if measured else given.model
    recorded = _recorded(given, recorded, measured, why_not)
    return model, recorded | {"description": basis_in_words(recorded, {"": model.eta})}

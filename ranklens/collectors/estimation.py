"""The job of `estimate`, `compare` and `diagnose`: which collectors see the log."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.collectors.coverage import Coverage, MissingQueries
from ranklens.collectors.extremes import GapsByPosition
from ranklens.collectors.held_rows import HeldRows
from ranklens.collectors.leakage import Promotions
from ranklens.collectors.movers import MoverSums
from ranklens.collectors.policies import PolicyTerms
from ranklens.collectors.pools import PoolSums
from ranklens.collectors.positions import Positions, SumsByWeight
from ranklens.collectors.terms import Terms
from ranklens.collectors.traffic import Traffic, without_missing
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.batch import Batch
from ranklens.rankers.candidates import rankings_of
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.overflow import OverflowingAccumulator
from ranklens.summary.segments import units_in

MakeCollector = Callable[[EstimationSpec, Accumulator, Location], Collector]


def collectors_for(spec: EstimationSpec, holding: bool = False) -> list[MakeCollector]:
    """With `holding`, the curves are not known yet, so the rewarded rows wait on disk."""
    if spec.options.probability:
        return [Traffic, Positions, PolicyTerms]
    wanted: dict[MakeCollector, bool] = {
        Terms: not holding,
        HeldRows: holding,
        GapsByPosition: spec.by_position,
        Promotions: spec.may_be_judged,
        MissingQueries: bool(spec.rankers) and not spec.options.missing,
        PoolSums: any(estimator.pooled for estimator in spec.estimators),
        MoverSums: bool(spec.options.movers),
    }
    return [Traffic, Positions, Coverage, SumsByWeight, *filter(wanted.get, wanted)]


def learns(collectors: Sequence[MakeCollector]) -> bool:
    """Whether one of them does. Each is a class, or a `partial` of one."""
    return any(getattr(getattr(make, "func", make), "learns", False) for make in collectors)


class Estimation:
    """One task's share of a pass."""

    def __init__(
        self, spec: EstimationSpec, collectors: Sequence[MakeCollector], scratch: Location
    ) -> None:
        self._spec = spec
        self._sums = OverflowingAccumulator(scratch)
        self._collectors = [make(spec, self._sums, scratch) for make in collectors]

    def add(self, batch: Batch) -> None:
        spec, missing = self._spec, self._spec.options.missing
        rankings = rankings_of(batch, spec.rankers, keep_logged=missing != "zero")
        if missing == "skip":
            if (kept := without_missing(batch, rankings, self._sums)) is None:
                return
            if kept is not batch:
                batch, rankings = kept, rankings_of(kept, spec.rankers, keep_logged=True)
        units = units_in(batch, spec.by, self._sums, spec.cluster)
        ranked = RankedBatch(batch, rankings, units, spec)
        for collector in self._collectors:
            collector.add(ranked)

    def finish(self) -> PartialResult:
        spills = {name: s for each in self._collectors for name, s in each.finish().items()}
        summed = self._sums.result()
        return replace(summed, spills=summed.spills | spills)

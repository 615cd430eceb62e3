"""The job of `estimate`, `compare` and `diagnose`: which collectors see the log."""

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.collectors.coverage import Coverage
from ranklens.collectors.movers import MoverSums
from ranklens.collectors.policies import PolicyTerms
from ranklens.collectors.pools import PoolSums
from ranklens.collectors.positions import Positions, SumsByWeight
from ranklens.collectors.terms import Terms
from ranklens.collectors.traffic import Traffic
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.batch import Batch
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.segments import units_in


def collectors_for(spec: EstimationSpec) -> list[type[Collector]]:
    if spec.options.probability:
        return [Traffic, Positions, PolicyTerms]
    wanted: dict[type[Collector], bool] = {
        PoolSums: any(estimator.pooled for estimator in spec.estimators),
        MoverSums: bool(spec.options.movers),
    }
    return [Traffic, Positions, Coverage, SumsByWeight, Terms, *filter(wanted.get, wanted)]


class Estimation:
    """One task's share of the pass."""

    def __init__(self, spec: EstimationSpec, scratch: Location) -> None:
        self._spec = spec
        self._sums = Accumulator()
        self._collectors = [kind(spec, self._sums, scratch) for kind in collectors_for(spec)]

    def add(self, batch: Batch) -> None:
        units = units_in(batch, self._spec.by, self._sums, self._spec.cluster)
        ranked = RankedBatch(batch, units, self._spec)
        for collector in self._collectors:
            collector.add(ranked)

    def finish(self) -> PartialResult:
        spills = {name: s for each in self._collectors for name, s in each.finish().items()}
        return PartialResult(self._sums.finish(), spills)

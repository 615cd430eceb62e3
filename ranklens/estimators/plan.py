"""What is to be estimated: the job that every shard is given."""

from dataclasses import dataclass

from ranklens.estimators.click_models import ClickModel
from ranklens.estimators.extremes import Pair
from ranklens.metrics import Metric
from ranklens.rankers.candidates import Ranker


@dataclass(frozen=True)
class Plan:
    rankers: list[Ranker]  # a run's source is left out, as batches carry their runs
    metrics: list[Metric]
    model: ClickModel
    clip: float | None
    keep_logged: bool
    by: list[str]
    cluster: str
    pairs: list[Pair]
    pooled: bool
    movers: bool

    @property
    def metric_names(self) -> list[str]:
        return [str(metric) for metric in self.metrics]

    @property
    def clips(self) -> list[float | None]:
        """Unclipped terms are always kept, since the gate judges those."""
        return [None] if self.clip is None else [None, self.clip]

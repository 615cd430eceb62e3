"""What is to be estimated, parsed once from the options and handed to every worker."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ranklens.click_models.base import ClickModel
from ranklens.click_models.given import given_model
from ranklens.errors import RanklensError
from ranklens.estimators import probability
from ranklens.estimators.base import Estimator
from ranklens.estimators.extremes import Pair, pairs_to_watch
from ranklens.estimators.registry import estimator_named
from ranklens.io.columns.cells import parse_prices
from ranklens.io.columns.conditions import Condition
from ranklens.io.columns.layout import Needs
from ranklens.io.inputs.events import parse_window
from ranklens.metrics import Metric
from ranklens.options import Options
from ranklens.rankers.candidates import Ranker, named_candidates
from ranklens.storage.locations import Location
from ranklens.summary.keys import Weighting
from ranklens.summary.summary import Settings


@dataclass(frozen=True)
class EstimationSpec:
    options: Options
    rankers: list[Ranker]
    model: ClickModel
    propensities: dict[str, Any] | None  # the model, as a summary records it
    will_merge: bool = False  # the summary will be saved, or added to saved ones
    cluster: str = "impression"

    @staticmethod
    def of(options: Options, scratch: Location) -> "EstimationSpec":
        return EstimationSpec(options, named_candidates(options), *given_model(options, scratch))

    @cached_property
    def names(self) -> list[str]:
        return [ranker.name for ranker in self.rankers]

    @cached_property
    def by(self) -> list[str]:
        return list(dict.fromkeys(self.options.by))

    @cached_property
    def metrics(self) -> list[Metric]:
        if self.options.probability:
            return []
        return list(dict.fromkeys(map(Metric.parse, self.options.metric or ["dcg@10"])))

    @cached_property
    def metric_names(self) -> list[str]:
        return list(map(str, self.metrics)) or [probability.METRIC]

    @cached_property
    def pairs(self) -> list[Pair]:
        return pairs_to_watch(self.names, None if self.will_merge else self.options.baseline)

    def estimator(self, name: str) -> Estimator:
        return estimator_named(name, bool(self.options.probability))

    @cached_property
    def estimators(self) -> list[Estimator]:
        """Those with terms of their own. The checks need those of `ips`, so it is always one."""
        names = {self.estimator(name).terms_of for name in self.options.estimator}
        return [self.estimator(name) for name in ("ips", *sorted(names - {"ips"}))]

    def weightings(self, estimator: Estimator) -> list[Weighting]:
        """Unclipped terms are always kept, since the gate judges those."""
        clips = (False, True) if self.options.clip else (False,)
        return [Weighting(estimator.name, clipped) for clipped in clips]

    @property
    def runs(self) -> dict[str, Any]:
        return {ranker.name: ranker.source for ranker in self.rankers if ranker.kind == "run"}

    @property
    def renamed_columns(self) -> dict[str, str]:
        """Such as `score.new`, for the candidates that are not named after their column."""
        return {
            f"{r.kind}.{r.name}": r.column for r in self.rankers if r.column not in ("", r.name)
        }

    def check(self) -> None:
        """Refuse options that cannot be applied to a log together."""
        options, cascade = self.options, self.options.click_model == "cascade"
        if options.probability and (options.metric or options.movers):
            option = "--metric" if options.metric else "--movers"
            raise RanklensError(
                f"--probability estimates reward per impression, so {option} does not apply."
            )
        if any(m.needs_curve for m in self.metrics) and (cascade or not self.model.curves):
            raise RanklensError(
                "clicks@k needs the chance of looking at each position: --eta or --propensities, "
                "under the position-based click model."
            )
        if cascade and any(estimator.pooled for estimator in self.estimators):
            raise RanklensError(
                "--estimator pooled averages propensities over impressions, which is biased when "
                "they depend on the rewards, as under --click-model cascade. Use ips or snips."
            )
        if options.movers and not self.rankers:
            raise RanklensError(
                "--movers needs a candidate. Give one with --score, --rank or --run."
            )

    def needs(self, optional: tuple[str, ...]) -> Needs:
        """What must be read from the log, with the option that asks for each role."""
        options, roles = self.options, {}
        values = [(ranker.kind, ranker.column) for ranker in self.rankers if ranker.column]
        if options.probability:
            roles["logging_probability"] = "--probability"
        if not self.model.curves:
            roles["propensity"] = "-c propensity"
        for estimator in self.estimators:
            values += [("number", column) for column in estimator.columns]
            if estimator.pooled:
                roles |= dict.fromkeys(("query", "doc"), f"--estimator {estimator.name}")
        if options.movers:
            roles["query"] = "--movers"
        unit = options.cluster
        return Needs(
            roles=roles,
            lenient_roles={unit: f"--cluster {unit}"} if unit in ("user", "query") else {},
            optional=optional if unit else (*optional, "user"),
            values=tuple(values),
            labels=tuple(dict.fromkeys((*self.by, *self.model.key_columns))),
            single_rows=bool(options.probability),
            fingerprints=self.will_merge,
        )

    def settings(self) -> Settings:
        options, window = self.options, parse_window(self.options.window)
        return Settings(
            rankers={ranker.name: ranker.kind for ranker in self.rankers},
            metrics=self.metric_names,
            propensities=self.propensities,
            click_model=None if options.probability else self.model.name,
            clip=options.clip,
            estimators=[estimator.name for estimator in self.estimators],
            missing=options.missing,
            cluster=self.cluster,
            by=self.by,
            where=sorted({str(Condition.parse(text)) for text in options.where}),
            max_rewards=options.max_rewards,
            depth=options.depth,
            page_size=options.page_size,
            window_seconds=None if window is None else window / 1e6,
            rewards=parse_prices(options.rewards),
        )

"""What is to be estimated, parsed once from the options and handed to every worker."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ranklens.click_models.base import ClickModel
from ranklens.click_models.basis import Assumption, Given, assumptions_for
from ranklens.click_models.given import given_bias
from ranklens.errors import RanklensError
from ranklens.estimators import probability
from ranklens.estimators.base import Estimator
from ranklens.estimators.extremes import Pair, pairs_to_watch
from ranklens.estimators.registry import estimator_named
from ranklens.io.columns.cells import parse_prices
from ranklens.io.columns.conditions import Condition
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.inputs.events import parse_window
from ranklens.metrics import Metric
from ranklens.options import Options
from ranklens.options.margins import guardrails_of
from ranklens.rankers.candidates import Ranker, named_candidates
from ranklens.storage.locations import Location
from ranklens.summary.curves import FIT
from ranklens.summary.keys import GOAL, SHOWN, Weighting
from ranklens.summary.summary import Settings


@dataclass(frozen=True)
class EstimationSpec:
    options: Options
    rankers: list[Ranker]
    given: Given
    propensities: dict[str, Any] | None  # what was given, as a summary records it
    # By reward and by name. Until the log is fitted, these follow from what was given.
    assumptions: dict[str, dict[str, Assumption]]
    judging: bool = False
    will_merge: bool = False  # the summary will be saved, or added to saved ones
    cluster: str = "impression"

    @staticmethod
    def of(options: Options, scratch: Location) -> "EstimationSpec":
        given, recorded = given_bias(options, scratch)
        rewards = (GOAL, *guardrails_of(options))
        assumptions = {name: assumptions_for(given.of(name), None)[1] for name in rewards}
        return EstimationSpec(options, named_candidates(options), given, recorded, assumptions)

    @property
    def rewards(self) -> list[str]:
        """The goal, then each guardrail."""
        return list(self.assumptions)

    @property
    def model(self) -> ClickModel:
        """The one that the goal's values are shown under."""
        return self.assumptions[GOAL][SHOWN].model

    @property
    def best_model(self) -> ClickModel:
        """The same, unless that is a guess and the log has a fit."""
        use_fit = self.given.basis == "guessed" and FIT in self.assumptions[GOAL]
        return self.assumptions[GOAL][FIT if use_fit else SHOWN].model

    @cached_property
    def models(self) -> list[ClickModel]:
        """All that are in use, `model` first."""
        used = (a for own in self.assumptions.values() for a in own.values())
        return list(dict.fromkeys(model for assumption in used for model in assumption.models))

    @cached_property
    def has_click_metric(self) -> bool:
        return any(metric.needs_curve for metric in self.metrics)

    def discounting(self, model: ClickModel) -> ClickModel:
        """The model whose discounts serve this one. Only clicks@k has any of its own."""
        return model if self.has_click_metric else self.model

    @cached_property
    def by_position(self) -> bool:
        """Whether all weights follow from positions, and grow with them, a fit's noise apart."""
        if self.has_click_metric or not all(model.by_position for model in self.models):
            return False
        given = (model.curves[0].values for model in self.models if not model.fit)
        return all(values == sorted(values, reverse=True) for values in given)

    @property
    def may_be_judged(self) -> bool:
        return self.judging or self.will_merge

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

    def weightings(self, pooled: bool = False) -> list[Weighting]:
        """Unclipped terms are always kept, since the gate judges those."""
        return [
            Weighting(estimator.name, clipped, reward=reward, curve=curve)
            for estimator in self.estimators
            if estimator.pooled == pooled
            for reward, curves in self.assumptions.items()
            for curve in curves
            for clipped in ((False, True) if self.options.clip else (False,))
        ]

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
        if self.has_click_metric and (cascade or not self.model.curves):
            raise RanklensError(
                "clicks@k needs the chance of looking at each position: --eta or --propensities, "
                "under the position-based click model."
            )
        if cascade and any(estimator.pooled for estimator in self.estimators):
            raise RanklensError(
                "--estimator pooled averages propensities over impressions, which is biased when "
                "they depend on the rewards, as under --click-model cascade. Use ips or snips."
            )
        if cascade and options.guardrail:
            raise RanklensError(
                "--guardrail needs the position-based click model, since under --click-model "
                "cascade one reward decides where users stop."
            )
        if options.movers and not self.rankers:
            raise RanklensError(
                "--movers needs a candidate. Give one with --score, --rank or --run."
            )

    @property
    def labels(self) -> dict[str, str]:
        """The columns that name an impression's segment or curve, with what asks for each."""
        keys = dict.fromkeys(self.model.key_columns, "a key column of --propensities")
        return keys | dict.fromkeys(self.by, "--by")

    def needs(self) -> Needs:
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
                roles |= dict.fromkeys(PAIR_ROLES, f"--estimator {estimator.name}")
        if options.movers:
            roles["query"] = "--movers"
        unit = options.cluster
        return Needs(
            roles=roles,
            lenient_roles={unit: f"--cluster {unit}"} if unit in ("user", "query") else {},
            optional=() if unit else ("user",),
            values=tuple(values),
            labels=self.labels,
            single_rows=bool(options.probability),
            fingerprints=self.will_merge,
            guardrails=tuple(self.rewards[1:]),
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
            guardrails=self.rewards[1:],
            curves={
                reward: {name: assumption.recorded() for name, assumption in own.items()}
                for reward, own in self.assumptions.items()
            },
        )

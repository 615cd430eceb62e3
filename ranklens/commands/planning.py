"""From options to what is read, what is computed, and the settings that record both."""

from dataclasses import dataclass, replace
from typing import Any

from ranklens.errors import RanklensError
from ranklens.estimators import randomised
from ranklens.estimators.click_models import ClickModel
from ranklens.estimators.extremes import pairs_to_watch
from ranklens.estimators.plan import Plan
from ranklens.io.columns.cells import parse_prices
from ranklens.io.columns.conditions import Condition
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import parse_mapping
from ranklens.io.inputs.curves import Curve, read_curves
from ranklens.io.inputs.events import parse_window
from ranklens.metrics import Metric
from ranklens.options import Options
from ranklens.rankers.candidates import Ranker, named_candidates
from ranklens.storage.locations import Location
from ranklens.summary.summary import Settings


@dataclass(frozen=True)
class Intent:
    options: Options
    rankers: list[Ranker]
    stated_metrics: list[Metric]
    model: ClickModel
    propensities: dict[str, Any] | None

    @staticmethod
    def of(options: Options, scratch: Location) -> "Intent":
        metrics = list(dict.fromkeys(map(Metric.parse, options.metric)))
        return Intent(options, named_candidates(options), metrics, *_click_model(options, scratch))

    @property
    def metrics(self) -> list[Metric]:
        return self.stated_metrics or [Metric("dcg", 10)]

    @property
    def pooled(self) -> bool:
        return "pooled" in self.options.estimator

    @property
    def runs(self) -> dict[str, Any]:
        return {ranker.name: ranker.source for ranker in self.rankers if ranker.kind == "run"}

    @property
    def names(self) -> list[str]:
        return [ranker.name for ranker in self.rankers]

    @property
    def from_columns(self) -> list[Ranker]:
        return [r for r in self.rankers if r.kind != "run" and isinstance(r.source, str)]

    @property
    def renamed_columns(self) -> dict[str, str]:
        """Such as `score.new`, for the candidates that are not named after their column."""
        return {f"{r.kind}.{r.name}": r.source for r in self.from_columns if r.source != r.name}

    def check(self) -> None:
        """Refuse options that cannot be applied to a log together."""
        options = self.options
        if options.probability:
            unused = {
                "--metric": options.metric,
                "--estimator pooled": self.pooled,
                "--movers": options.movers,
            }
            for option in (option for option, given in unused.items() if given):
                raise RanklensError(
                    f"--probability estimates reward per impression, so {option} does not apply."
                )
        elif any(m.family == "clicks" for m in self.metrics) and (
            self.model.name == "cascade" or not self.model.curves
        ):
            raise RanklensError(
                "clicks@k needs the chance of looking at each position: --eta or --propensities, "
                "under the position-based click model."
            )
        if self.pooled and self.model.name == "cascade":
            raise RanklensError(
                "--estimator pooled averages propensities over impressions, which is biased when "
                "they depend on the rewards, as under --click-model cascade. Use ips or snips."
            )
        if options.movers and not self.rankers:
            raise RanklensError(
                "--movers needs a candidate. Give one with --score, --rank or --run."
            )

    def needs(self, optional: tuple[str, ...], fingerprints: bool) -> Needs:
        options, roles = self.options, {}
        if options.probability:
            roles["logging_probability"] = "--probability"
        elif not self.model.curves:
            roles["propensity"] = "-c propensity"
        if self.pooled:
            roles |= dict.fromkeys(("query", "doc"), "--estimator pooled")
        if options.movers:
            roles["query"] = "--movers"
        cluster = options.cluster
        return Needs(
            roles,
            {cluster: f"--cluster {cluster}"} if cluster in ("user", "query") else {},
            (*optional, *(() if cluster else ("user",))),
            tuple((ranker.kind, ranker.source) for ranker in self.from_columns),
            tuple(dict.fromkeys((*options.by, *self.model.key_columns))),
            single_rows=bool(options.probability),
            fingerprints=fingerprints,
        )

    def plan(self, cluster: str, any_baseline: bool) -> Plan:
        options = self.options
        return Plan(
            [
                replace(ranker, source=None) if ranker.kind == "run" else ranker
                for ranker in self.rankers
            ],
            self.metrics,
            self.model,
            options.clip,
            options.missing != "zero",
            list(dict.fromkeys(options.by)),
            cluster,
            pairs_to_watch(self.names, None if any_baseline else options.baseline),
            self.pooled,
            bool(options.movers),
        )

    def settings(self, cluster: str) -> Settings:
        options, window = self.options, parse_window(self.options.window)
        return Settings(
            {ranker.name: ranker.kind for ranker in self.rankers},
            [randomised.METRIC] if options.probability else list(map(str, self.metrics)),
            self.propensities,
            None if options.probability else self.model.name,
            options.clip,
            self.pooled,
            options.missing,
            cluster,
            list(dict.fromkeys(options.by)),
            sorted({str(Condition.parse(text)) for text in options.where}),
            options.max_rewards,
            options.depth,
            options.page_size,
            None if window is None else window / 1e6,
            parse_prices(options.rewards),
        )


def _click_model(options: Options, scratch: Location) -> tuple[ClickModel, dict[str, Any] | None]:
    name = options.click_model or "pbm"
    stated = {
        "--eta": options.eta is not None,
        "--propensities": options.propensities is not None,
        "-c propensity": bool(parse_mapping(options.column).get("propensity")),
    }
    given = [option for option, is_given in stated.items() if is_given]
    if options.probability:
        if given or options.click_model:
            raise RanklensError(
                f"--probability needs no click model, so drop {(*given, '--click-model')[0]}. The "
                "logging policy's chance of each choice is the role logging_probability."
            )
        return ClickModel(name, []), None
    if len(given) > 1:
        raise RanklensError(f"{given[0]} and {given[1]} both give the propensities. Choose one.")
    if name == "cascade" and given != ["--propensities"]:
        raise RanklensError(
            "--click-model cascade needs the chance of going on after a reward, as in "
            "--propensities 0.6, or the file that `ranklens propensity --click-model cascade "
            "--output` writes."
        )
    if options.propensities is not None:
        curves = read_curves(
            options.propensities, name, options.encoding_of("propensities"), scratch
        )
        return ClickModel(name, curves), {"curves": [curve.described() for curve in curves]}
    if stated["-c propensity"]:
        return ClickModel(name, []), {"per_row": True}
    eta = 1.0 if options.eta is None else options.eta
    return ClickModel(name, [Curve([1.0], eta)]), {"eta": eta, "assumed": options.eta is None}

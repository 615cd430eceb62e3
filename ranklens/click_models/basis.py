"""Which curves a verdict must hold under. That depends on where the curve came from, its basis.

On a large log the sampling error of a lift is a fraction of a point, while an η that is off by 0.2
moves it by several. So terms are computed under each curve that the basis allows:

| basis      | the curve comes from        | the verdict must hold under      |
| randomised | arms of randomised traffic  | that fit, with its uncertainty   |
| stated     | the user                    | that; both ends of a range       |
| observed   | documents that moved        | the fit, and its power 0.7       |
| guessed    | --eta X, or nothing at all  | η = X/2 and 1.5 X; or 0.4 and 1.4 |

A fit of the log in hand is added to a given curve, and never takes its place.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ranklens.click_models.base import ClickModel
from ranklens.click_models.position_based import power_law
from ranklens.summary.curves import (
    FIT,
    OBSERVED_POWER,
    STRONG,
    UNKNOWN_ETAS,
    WEAK,
    WEAK_FIT,
    guess_around,
)
from ranklens.summary.keys import GOAL, SHOWN

OWN_FIT_BELOW = 0.9
"""A candidate that changes a smaller share of the impressions gets a fit on those alone."""
_GUESS_BELOW = 1 / 3  # of the impressions: for so few, the whole log's curve is only a guess


@dataclass(frozen=True)
class Assumption:
    """One way that users might look at lists."""

    model: ClickModel
    label: str
    # Candidates that change only part of the traffic, with the model of that part.
    own: Mapping[str, ClickModel] = field(default_factory=dict)

    @property
    def models(self) -> list[ClickModel]:
        return list(dict.fromkeys((self.model, *self.own.values())))

    def recorded(self) -> dict[str, Any]:
        own = {ranker: model.eta for ranker, model in self.own.items()}
        return {"label": self.label, "eta": self.model.eta, "own": own}


class Given(NamedTuple):
    """What the options say of position bias."""

    model: ClickModel
    basis: str | None  # None if they say nothing, and η = 1 stands in
    eta_range: tuple[float, float] | None = None

    def of(self, reward: str) -> "Given":
        """Trust bias is measured in the goal's units, so a guardrail goes without it."""
        if reward == GOAL or not self.model.has_trust_bias:
            return self
        return self._replace(model=self.model.with_trust_times(0))


class Measured(NamedTuple):
    """What the log says of it, for one reward."""

    model: ClickModel
    basis: str
    changed_shares: Mapping[str, float]  # of the candidates that are below OWN_FIT_BELOW
    own: Mapping[str, ClickModel]  # of those whose part of the traffic could be fitted


def at_eta(eta: float) -> Assumption:
    return Assumption(power_law(eta), f"η = {eta:.3g}")


def assumptions_for(given: Given, measured: Measured | None) -> tuple[str, dict[str, Assumption]]:
    """The basis, and the assumptions by name. Values are shown under the one named SHOWN."""
    shown = Assumption(given.model, "the given curve")
    if given.basis in (None, "guessed") or given.eta_range:
        shown = replace(shown, label=f"η = {given.model.eta:.3g}")
    if given.basis is None and measured:
        return measured.basis, _of_fit(measured, SHOWN, WEAK)
    fits = _of_fit(measured, FIT, WEAK_FIT) if measured else {}
    if given.basis == "guessed" and measured:
        return measured.basis, {SHOWN: shown, **fits}
    chosen = {SHOWN: shown}
    if given.basis == "observed":
        weak = Assumption(given.model.raised(OBSERVED_POWER), _weakened("the given curve"))
        return "observed", {**chosen, WEAK: weak, **fits}
    etas = given.eta_range
    if given.basis in (None, "guessed"):
        etas = guess_around(given.model.eta or 0) if given.basis else UNKNOWN_ETAS
    if etas and etas[0] < etas[1]:
        chosen |= {WEAK: at_eta(etas[0]), STRONG: at_eta(etas[1])}
    return given.basis or "guessed", chosen | ({FIT: fits[FIT]} if fits else {})


def _weakened(label: str) -> str:
    return f"{label} to the power {OBSERVED_POWER}"


def _of_fit(measured: Measured, name: str, weak_name: str) -> dict[str, Assumption]:
    fit = Assumption(measured.model, "the fit", measured.own)
    weakened = {model: model.raised(OBSERVED_POWER) for model in fit.models}
    weak = fit
    if measured.basis == "observed":
        own = {ranker: weakened[model] for ranker, model in fit.own.items()}
        weak = Assumption(weakened[fit.model], _weakened("the fit"), own)
    strong = fit
    for ranker, share in measured.changed_shares.items():
        if ranker in fit.own:
            continue
        # Its part of the traffic could not be fitted, and may differ from the whole.
        low = weakened[fit.model]
        if share < _GUESS_BELOW and fit.model.name == "pbm":
            low, high = map(power_law, UNKNOWN_ETAS)
            strong = replace(strong, own={**strong.own, ranker: high})
        weak = replace(weak, own={**weak.own, ranker: low})
    others = {weak_name: weak, STRONG: strong}
    return {name: fit} | {key: other for key, other in others.items() if other is not fit}

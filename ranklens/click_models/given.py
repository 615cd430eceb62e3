"""The click model that the options state, and how a summary records it."""

from collections.abc import Iterable
from typing import Any

from ranklens.click_models.base import ClickModel
from ranklens.click_models.basis import Given
from ranklens.click_models.cascade import Cascade
from ranklens.click_models.per_row import PerRow
from ranklens.click_models.position_based import FLAT, PositionBased, power_law
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.roles import parse_mapping
from ranklens.io.inputs.curves import Curve, read_curves
from ranklens.options import Options
from ranklens.storage.locations import Location
from ranklens.summary.curves import BASES

MODELS: dict[str, type[ClickModel]] = {"pbm": PositionBased, "cascade": Cascade}


def parse_eta(given: object) -> tuple[float, float]:
    """The ends of `--eta X` or `--eta LOW..HIGH`."""
    parts = list(given) if isinstance(given, list | tuple) else str(given).split("..")
    try:
        ends = [float(part) for part in parts]
    except (TypeError, ValueError):
        ends = []
    if len(ends) not in (1, 2) or "..." in str(given) or not 0 <= ends[0] <= ends[-1] <= 10:
        raise RanklensError(
            f"--eta takes a number from 0 to 10, or a range such as 0.5..1.2, not {quote(given)}."
        )
    return ends[0], ends[-1]


def given_model(options: Options, scratch: Location) -> tuple[ClickModel, dict[str, Any] | None]:
    given, recorded = given_bias(options, scratch)
    return given.model, recorded


def given_bias(options: Options, scratch: Location) -> tuple[Given, dict[str, Any] | None]:
    given, recorded = _given_bias(options, scratch)
    return given, recorded and recorded | {"basis": given.basis or "guessed"}


def _given_bias(options: Options, scratch: Location) -> tuple[Given, dict[str, Any] | None]:
    name = options.click_model or "pbm"
    sources = {
        "--eta": options.eta is not None,
        "--propensities": options.propensities is not None,
        "-c propensity": bool(parse_mapping(options.column).get("propensity")),
    }
    given = [option for option, is_given in sources.items() if is_given]
    if options.probability:
        if options.arm:
            given.append("--arm")
        if given or options.click_model:
            raise RanklensError(
                f"--probability needs no click model, so drop {(*given, '--click-model')[0]}. The "
                "logging policy's chance of each choice is the role logging_probability."
            )
        return Given(FLAT, "stated"), None
    if len(given) > 1:
        raise RanklensError(f"{given[0]} and {given[1]} both give the propensities. Choose one.")
    if name == "cascade" and given != ["--propensities"]:
        raise RanklensError(
            "--click-model cascade needs the chance of going on after a reward, as in "
            "--propensities 0.6, or the file that `ranklens propensity --click-model cascade "
            "--output` writes."
        )
    if options.propensities is not None:
        encoding = options.encoding_of("propensities")
        curves = read_curves(options.propensities, name, encoding, scratch)
        basis = min((curve.basis for curve in curves), key=BASES.index)
        return Given(MODELS[name](curves), basis), {"curves": described(curves)}
    if given == ["-c propensity"]:
        return Given(PerRow(), "stated"), {"per_row": True}
    if options.eta is None:
        return Given(power_law(1), None), {"eta": 1.0, "assumed": True}
    low, high = parse_eta(options.eta)
    recorded = {"eta": (low + high) / 2, "assumed": False}
    if not isinstance(options.eta, list | tuple) and ".." not in str(options.eta):
        return Given(power_law(low), "guessed"), recorded
    middle = power_law(recorded["eta"])
    return Given(middle, "stated", (low, high)), recorded | {"eta_range": [low, high]}


def described(curves: Iterable[Curve]) -> list[dict[str, Any]]:
    """Without the loadings, whose effect the summary holds already."""
    kept = ("values", "tail_eta", "segment", "trust")
    return [
        {name: value for name, value in curve.described().items() if name in kept}
        | {"fitted": curve.basis != "stated"}
        for curve in curves
    ]

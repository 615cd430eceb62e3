"""The click model that the options state, and how a summary records it."""

from typing import Any

from ranklens.click_models.base import ClickModel
from ranklens.click_models.cascade import Cascade
from ranklens.click_models.per_row import PerRow
from ranklens.click_models.position_based import PositionBased
from ranklens.errors import RanklensError
from ranklens.io.columns.roles import parse_mapping
from ranklens.io.inputs.curves import Curve, read_curves
from ranklens.options import Options
from ranklens.storage.locations import Location

MODELS: dict[str, type[ClickModel]] = {"pbm": PositionBased, "cascade": Cascade}


def given_model(options: Options, scratch: Location) -> tuple[ClickModel, dict[str, Any] | None]:
    name = options.click_model or "pbm"
    sources = {
        "--eta": options.eta is not None,
        "--propensities": options.propensities is not None,
        "-c propensity": bool(parse_mapping(options.column).get("propensity")),
    }
    given = [option for option, is_given in sources.items() if is_given]
    if options.probability:
        if given or options.click_model:
            raise RanklensError(
                f"--probability needs no click model, so drop {(*given, '--click-model')[0]}. The "
                "logging policy's chance of each choice is the role logging_probability."
            )
        return PositionBased([Curve([1.0], 0.0)]), None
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
        return MODELS[name](curves), {"curves": [curve.described() for curve in curves]}
    if given == ["-c propensity"]:
        return PerRow(), {"per_row": True}
    eta = 1.0 if options.eta is None else options.eta
    return PositionBased([Curve([1.0], eta)]), {"eta": eta, "assumed": options.eta is None}

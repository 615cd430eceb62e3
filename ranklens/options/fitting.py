"""The options that say how position bias is measured."""

from dataclasses import dataclass

from ranklens.options.spec import BIAS, OUTPUT, Declared, option


# fmt: off
@dataclass(frozen=True)
class FittingOptions(Declared):
    click_model: str | None = option(
        str, "MODEL", "pbm (default): looking depends on position alone. cascade: users read down "
        "and may stop after a reward; --propensities then gives their chance of going on.",
        BIAS, choices=("pbm", "cascade"))
    arm: str | None = option(
        str, "COLUMN", "The column that names each impression's arm in a randomised experiment, "
        "such as an A/B test. Position bias is then measured between the arms, with trust bias.",
        BIAS)
    control: str | None = option(
        str, "VALUE", "The arm whose log predicts the others. Default: one named control, "
        "baseline, production or prod, or else the first in order.",
        BIAS, commands=("backtest",))
    randomized: bool = option(
        bool, "", "The traffic was shown in random order, so position bias can be read from it "
        "without queries or documents.", BIAS, commands=("diagnose", "propensity"))
    output: str | None = option(
        str, "FILE", "Write the result to this file. Of propensity: the CSV that --propensities "
        "reads. Of judgments: .csv, .parquet, .qrels or .json.",
        OUTPUT, commands=("propensity", "judgments"))
# fmt: on

"""The options of judgments and ratings."""

from dataclasses import dataclass

from ranklens.options.spec import Declared


@dataclass(frozen=True)
class RelevanceOptions(Declared):
    pass

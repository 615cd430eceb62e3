"""The candidates that the options name, and the kind of ranking that each one makes."""

import os
import re
from dataclasses import dataclass
from typing import Any

from ranklens.errors import RanklensError, quote, redact
from ranklens.io.batch import Batch
from ranklens.options import LOGGED, PLACEBO, Options
from ranklens.rankers.by_rank import RankRanking
from ranklens.rankers.by_run import RunLookup, RunRanking
from ranklens.rankers.by_score import ScoreRanking
from ranklens.rankers.placebo import Placebo
from ranklens.rankers.ranking import Ranking


@dataclass(frozen=True)
class Ranker:
    name: str
    kind: str  # score, rank, run or probability
    source: Any  # a column's name, a run's path or table, or a constant probability

    @property
    def column(self) -> str:
        """The log's column that gives it, if one does."""
        return self.source if self.kind != "run" and isinstance(self.source, str) else ""


def named_candidates(options: Options) -> list[Ranker]:
    rankers = [
        _ranker(kind, given)
        for kind in ("score", "rank", "run", "probability")
        for given in getattr(options, kind)
    ]
    names = [LOGGED, PLACEBO]
    for ranker in rankers:
        if ranker.name in names:
            raise RanklensError(
                f"Two rankers are named {quote(ranker.name)}. Give one another name, as in "
                f"--{ranker.kind} NAME=..."
            )
        names.append(ranker.name)
    if options.probability and len(options.probability) < len(rankers):
        raise RanklensError(
            "--probability estimates reward per impression, and --score, --rank and --run a "
            "metric of places. Run them apart."
        )
    return rankers


def split_name(given: str, is_path: bool) -> tuple[str, str]:
    """`NAME=VALUE` as its two parts. Without a name, the first is empty."""
    name, equals, value = given.partition("=")
    if not equals or (is_path and (os.path.exists(given) or "/" in name)):
        return "", given
    return name.strip(), value


def run_name(path: str) -> str:
    file = os.path.basename(redact(path).rstrip("/"))
    return os.path.splitext(re.sub(r"\.(gz|zst|bz2)$", "", file))[0] or "run"


def _ranker(kind: str, given: Any) -> Ranker:
    if isinstance(given, tuple):
        return Ranker(str(given[0]), kind, given[1])
    if not isinstance(given, str):
        return Ranker("run", kind, given)
    name, source = split_name(given, is_path=kind == "run")
    if not source:
        raise RanklensError(
            f"--{kind} {quote(given)} names no {'file' if kind == 'run' else 'column'}."
        )
    if kind == "run":
        return Ranker(name or run_name(source), kind, source)
    number = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)(?:/([1-9]\d*))?", source)
    if kind == "probability" and number:
        probability = float(number[1]) / int(number[2] or 1)
        if not 0 <= probability <= 1:
            raise RanklensError(f"--probability {source} is not a probability in [0, 1].")
        return Ranker(name or source, kind, probability)
    return Ranker(name or source, kind, source)


def rankings_of(batch: Batch, rankers: list[Ranker], keep_logged: bool) -> dict[str, Ranking]:
    """The logged order, each candidate's, and the placebo's."""
    rankings = {LOGGED: Ranking(batch)}
    lookups = [RunLookup(batch, keyed_by) for keyed_by in batch.runs]
    for ranker in rankers:
        if ranker.kind == "run":
            lookup = next(lookup for lookup in lookups if ranker.name in lookup.table.runs)
            rankings[ranker.name] = RunRanking(batch, keep_logged, ranker.name, lookup)
        elif ranker.kind != "probability":  # a policy has no places
            by_column = ScoreRanking if ranker.kind == "score" else RankRanking
            rankings[ranker.name] = by_column(batch, keep_logged, ranker.column)
    return rankings | {PLACEBO: Placebo(batch)}

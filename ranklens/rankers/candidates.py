"""The candidates that the options name."""

import os
import re
from dataclasses import dataclass
from typing import Any

from ranklens.errors import RanklensError, quote, redact
from ranklens.io.batch import Batch
from ranklens.metrics import Discount
from ranklens.options import LOGGED, Options
from ranklens.rankers.by_rank import RankRanking
from ranklens.rankers.by_run import RunLookup, RunRanking
from ranklens.rankers.by_score import ScoreRanking
from ranklens.rankers.ranking import Ranking


@dataclass(frozen=True)
class Ranker:
    name: str
    kind: str  # score, rank, run or probability
    source: Any  # a column's name, a run's path or table, or a constant probability


def named_candidates(options: Options) -> list[Ranker]:
    rankers = [
        _ranker(kind, given)
        for kind in ("score", "rank", "run", "probability")
        for given in getattr(options, kind)
    ]
    names = [LOGGED]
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
        file = os.path.basename(redact(source).rstrip("/"))
        stem = os.path.splitext(re.sub(r"\.(gz|zst|bz2)$", "", file))[0]
        return Ranker(name or stem or "run", kind, source)
    if kind == "probability" and (
        number := re.fullmatch(r"(-?[\d.]+(?:e-?\d+)?)(?:/([1-9]\d*))?", source)
    ):
        chance = (
            float(number[1]) / int(number[2] or 1)
            if number[1].count(".") < 2 and number[1].strip("-.")
            else -1
        )
        if not 0 <= chance <= 1:
            raise RanklensError(f"--probability {source} is not a probability in [0, 1].")
        return Ranker(name or source, kind, chance)
    return Ranker(name or source, kind, source)


def orders_of(
    batch: Batch, rankers: list[Ranker], discounts: list[Discount], keep_logged: bool
) -> dict[str, Ranking]:
    """The logged order and each candidate's."""
    orders = {LOGGED: Ranking(batch, discounts)}
    lookups = [RunLookup(batch, keyed_by) for keyed_by in batch.runs]
    for ranker in rankers:
        if ranker.kind == "run":
            lookup = next(lookup for lookup in lookups if ranker.name in lookup.table.runs)
            orders[ranker.name] = RunRanking(batch, discounts, keep_logged, ranker.name, lookup)
        else:
            by_column = ScoreRanking if ranker.kind == "score" else RankRanking
            orders[ranker.name] = by_column(batch, discounts, keep_logged, ranker.source)
    return orders

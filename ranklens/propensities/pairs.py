"""The pass over the log: showings and rewards of each pair in each cell, for any later fit.

A pair is a query and a document, within a segment. A cell is a position. Under the cascade model
it is 1 for a row with no reward above it, and r + 1 for the row right after a reward at position r.
Any reward above 0 counts as one click.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.propensities.counter import COLUMN_BITS, WIDTH, CellCounter, tags_of
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.summary.aggregates import PartialResult, Segment
from ranklens.summary.keys import GOAL
from ranklens.summary.segments import segment_keys, segments_in

CELLS = 511
MAX_ARMS = 100
# A word is a pair's hash, then the number of a block of cells, then the column in that block. Once
# the arms are known, a merged key has the arm's number above the block's, in place of the column.
ARM_BITS, BLOCK_BITS = 7, 6
PAIR_MASK = ~np.uint64((1 << ARM_BITS + BLOCK_BITS) - 1)


@dataclass(frozen=True)
class Design:
    """What is counted, and so which fits can be made from the counts."""

    model: str
    shuffled: bool = False
    by: Sequence[str] = ()
    arm: str | None = None  # the column
    subsets: Sequence[str] = ()  # of the impressions, each of which can be fitted alone
    name: str = "pairs"  # keeps its spills apart from those of other designs
    reward: str = GOAL  # the one to fit. Purchases fall off differently from clicks

    def __post_init__(self) -> None:
        if self.arm and self.model == "cascade":
            raise RanklensError(
                "--arm fits the position-based click model. The fit for --click-model cascade "
                "needs no arms, so drop one of the two."
            )
        if self.arm and self.shuffled:
            raise RanklensError(
                "--randomized is for a log that is all shuffled, and --arm for one with several "
                "arms, shuffled or not. Choose one."
            )
        if self.arm in self.by:
            raise RanklensError(
                f"--arm {self.arm} compares the arms within a segment, so it cannot also be --by."
            )

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns to read, as `Needs.labels`."""
        return (*self.by, self.arm) if self.arm else tuple(self.by)

    def spill_names(self, kind: str) -> tuple[str, str]:
        """Of the counted and the loose "showings" or "rewards". All rewards share the showings."""
        own = f"{self.name}: {kind}"
        own += f" {self.reward}" if kind == "rewards" else ""
        return own, f"loose {own}"

    def bit_of(self, subset: str) -> tuple[str, np.uint8]:
        """The label, and the bit in it, that is set for rows outside this subset."""
        byte, bit = divmod(self.subsets.index(subset), 8)
        return f"outside {byte}", np.uint8(1 << bit)


@dataclass
class Seen:
    """The labels behind the hashes in the counts, and how many cells they span."""

    segments: set[Segment]
    arms: set[str]
    cells: int = 1

    def spilled(self, scratch: Location) -> Spill:
        text = json.dumps([list(self.segments), list(self.arms), self.cells])
        writer = SpillWriter(scratch)
        writer.add(Rows(json=pa.array([text.encode()], pa.binary())), None)
        return writer.finish()

    @staticmethod
    def of(design: Design, collected: PartialResult) -> "Seen":
        seen = Seen(set() if design.by else {()}, set())
        for rows in collected.spills.get(design.name, Spill()).stream():
            for segments, arms, cells in map(json.loads, rows["json"].to_pylist()):
                seen.segments.update(map(tuple, segments))
                seen.arms.update(arms)
                seen.cells = max(seen.cells, cells)
        return seen


def check_arms(design: Design, collected: PartialResult) -> None:
    """Refuse an `--arm` column that does not describe an experiment."""
    if design.arm:
        check_arm_count(design.arm, len(Seen.of(design, collected).arms), least=2)


def check_arm_count(column: str, count: int, least: int = 0) -> None:
    if count > MAX_ARMS:
        raise RanklensError(
            f"--arm {column} has more than {MAX_ARMS} values, the limit. Name the column that "
            "says which arm of the experiment an impression was in."
        )
    if count < least:
        raise RanklensError(
            f"--arm {column} has {'only one value' if count else 'no values'} in this traffic, and "
            "an experiment has two arms or more. Add the other arms' logs, or check --where."
        )


def arm_keys(arms: Sequence[str | None]) -> Array:
    return segment_keys([(arm,) for arm in arms])


class PairCollector:
    """Counts the shown rows, and apart from them those with each of the `rewards`."""

    def __init__(self, design: Design, scratch: Location, rewards: Sequence[str] = (GOAL,)) -> None:
        assert design.model != "cascade" or len(rewards) == 1  # its cells depend on the reward
        self._design, self._scratch = design, scratch
        self._seen = Seen(set(), set())
        self._rewards = rewards
        self._counter = CellCounter(scratch, rewards)

    def add(self, batch: Batch, members: Mapping[str, Array] | None = None) -> None:
        """`members` says for each of the design's subsets which impressions are in it."""
        design, labels = self._design, self._labels(batch, members or {})
        keys = _pair_keys(batch, design, labels)
        cells = _cascade_cells(batch) if design.model == "cascade" else batch.position
        columns = cells - 1
        if columns.max() >= WIDTH:
            blocks = columns // WIDTH
            columns -= blocks * WIDTH
            np.add(keys, blocks << COLUMN_BITS, out=keys, dtype=np.uint64, casting="unsafe")
        self._seen.cells = max(self._seen.cells, min(batch.deepest, CELLS))

        usable = cells <= CELLS
        if not design.shuffled:
            usable &= batch.docs != EMPTY_KEY
            if (nameless := batch.queries == EMPTY_KEY).any():
                usable &= ~batch.per_row(nameless)

        rows = Selection(batch, None if usable.all() else np.flatnonzero(usable))

        def labels_of(chosen: Array) -> Rows:
            own = labels.take(rows.subset(chosen).impression_index) if labels else {}
            return Rows({name: label for name, label in own.items() if label.any()})

        rewarded = {}
        for name in self._rewards:
            own = batch.rewarded if name == GOAL else batch.guardrails_rewarded[name]
            rewarded[name] = rows.places_of(own[usable.take(own)])
        self._counter.add(rows.take(keys), rows.take(columns), rewarded, labels_of)

    def _labels(self, batch: Batch, members: Mapping[str, Array]) -> Rows:
        """Per impression. A subset that holds the whole batch adds none, and so costs nothing."""
        design, labels = self._design, Rows()
        if design.by:
            segments, codes = segments_in(batch, design.by)
            self._seen.segments.update(segments)
            labels["segment"] = segment_keys(segments).take(codes)
        if design.arm:
            arms, codes = batch.labels[design.arm]
            self._seen.arms.update(filter(None, arms))
            check_arm_count(design.arm, len(self._seen.arms))
            labels["arm"] = arm_keys(arms).take(codes)
        for subset in design.subsets:
            if not members[subset].all():
                name, bit = design.bit_of(subset)
                labels[name] = labels.get(name, 0) | bit * ~members[subset]
        return labels

    def finish(self) -> PartialResult:
        design = self._design
        spills = {design.name: self._seen.spilled(self._scratch)}
        showings, rewards = self._counter.finish()
        spills.update(zip(design.spill_names("showings"), showings, strict=True))
        for name, counted in rewards.items():
            names = replace(design, reward=name).spill_names("rewards")
            spills.update(zip(names, counted, strict=True))
        return PartialResult(spills=spills)


def _pair_keys(batch: Batch, design: Design, labels: Rows) -> Array:
    if design.shuffled:
        # Shuffled rows are alike within a list length, or under the cascade within a position.
        alike = batch.position if design.model == "cascade" else batch.per_row(batch.shown)
        queries, docs = np.zeros(len(batch), np.uint64), alike.astype(np.uint64)
    else:
        assert batch.docs is not None
        queries, docs = batch.queries, batch.docs
    homes = mix(queries + labels.get("segment", np.uint64(0))) + tags_of(labels)
    keys = pair_keys(batch.per_row(homes), docs)
    keys &= PAIR_MASK
    return keys


def _cascade_cells(batch: Batch) -> Array:
    """Rows further below a reward are no use: the rewards between tell whether the user went on."""
    before = ragged.starts_of(batch.reward != 0)
    above = before[:-1] - batch.per_row(before.take(batch.starts[:-1]))
    after_reward = np.roll(np.where(batch.reward != 0, batch.position + 1, UNSHOWN), 1)
    return np.where(batch.position == UNSHOWN, UNSHOWN, np.where(above == 0, 1, after_reward))

"""Read a log as a job would, and hand back what its batches held, row by row."""

from dataclasses import dataclass
from functools import partial

from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.session import Request, session_for
from ranklens.io.columns.layout import Needs
from ranklens.options import Options
from tests.support.logs import assert_same_numbers


class _Keeper(TrafficCollector):
    def __init__(self, batches, scratch):
        super().__init__([], scratch)
        self._batches = batches

    def add(self, batch):
        super().add(batch)
        self._batches.append(batch)


@dataclass
class Read:
    batches: list  # of every attempt, so rows are keyed and the last one counts
    stats: object
    roles: dict

    def by_row(self, values_of):
        """A value for each (impression id, position). The ids must be whole numbers."""
        found = {}
        for batch in self.batches:
            rows = zip(batch.per_row(batch.keys).tolist(), batch.position.tolist(), strict=True)
            found |= zip(rows, values_of(batch).tolist(), strict=True)
        return found

    def rewarded(self, guardrail=None):
        values = self.by_row(lambda b: b.guardrails[guardrail] if guardrail else b.reward)
        return {row: value for row, value in values.items() if value}


def read(log, needs=None, passes=1, runs=None, **options):
    request = Request(log if isinstance(log, list) else [log], Options.of(options))
    with session_for(request) as session:
        opened = session.open_log(session.sources, needs or Needs(), runs or {})
        for _ in range(passes):
            batches = []
            _, stats = session.read(opened, [partial(_Keeper, batches)])
    return Read(batches, stats, opened.layout.roles)


def by_row(rows, value_of):
    """The same from plain rows, without the zeros."""
    return {(r["impression_id"], r["position"]): value_of(r) for r in rows if value_of(r)}


def assert_same_values(result, expected):
    """As `assert_same_numbers`, whatever the reward is called."""
    documents = [own.to_dict() for own in (result, expected)]
    for document in documents:
        for row in (*document["estimates"], *document["comparisons"]):
            del row["reward"]
    assert_same_numbers(*documents)

"""The options that say how a log is read, and which of its traffic counts."""

import codecs
import math
from dataclasses import dataclass
from typing import Any

from ranklens.errors import RanklensError, quote
from ranklens.options.limits import MAX_POSITION
from ranklens.options.spec import (
    ESTIMATING,
    LOG,
    TRAFFIC,
    Declared,
    option,
)


# fmt: off
@dataclass(frozen=True)
class ReadingOptions(Declared):
    column: tuple[str, ...] = option(
        str, "ROLE=NAME", "The column that plays a role: impression, position, reward, query, doc, "
        "user, time, propensity, logging_probability, page, rewarded, record or count. Also "
        "run.ROLE= and events.ROLE=; ROLE= turns one off.", LOG, repeats=True, short="-c")
    rewards: str | None = option(
        str, "LABEL=X,...", "What labels are worth: view=0,click=1,buy=10.", LOG)
    events: tuple[Any, ...] = option(
        object, "PATH", "Take rewards from these files, joined on impression and document.",
        LOG, repeats=True)
    window: str | None = option(
        str, "TIME", "Count only events this soon after their impression: 90s, 30m, 2h, 7d.", LOG)
    zero_based: tuple[str, ...] = option(
        str, "COLUMN", "This position, page or rank column starts at 0.", LOG, repeats=True)
    page_size: int | None = option(
        int, "N", "Positions restart on each page of N results.", LOG, between=(1, MAX_POSITION))
    padding: str | None = option(
        str, "ID", "The document id that fills up short lists in logs and runs. Its rows are "
        "dropped.", LOG)
    names: str | None = option(str, "A,B,...", "The columns of a log with no header.", LOG)
    run_names: str | None = option(
        str, "A,B,...", "The columns of runs with no header.", LOG, commands=ESTIMATING)
    encoding: tuple[str, ...] = option(
        str, "[KIND=]NAME", "The encoding of text files, or only of the log, run, events, "
        "propensities or ratings files. Default: utf-8.", LOG, repeats=True)
    allow_gaps: bool = option(
        bool, "", "Missing positions held other content, not rows that were sampled away.", LOG)
    skip_bad: bool = option(
        bool, "", "Leave out impressions that hold a bad row, up to 1% of them.", LOG)
    where: tuple[str, ...] = option(
        str, "CONDITION", "Keep the impressions that match 'COLUMN OP VALUE', where OP is "
        "=, !=, <, <=, > or >=. events.COLUMN picks events.", TRAFFIC, repeats=True)
    max_rewards: int | None = option(
        int, "N", "Leave out impressions with more than N rewarded rows, as crawlers make.",
        TRAFFIC, between=(1, math.inf))
    depth: int | None = option(
        int, "N", "Treat rows below position N as not shown.", TRAFFIC, between=(1, MAX_POSITION))

    def encoding_of(self, kind: str) -> str:
        given = {"": "utf-8"}
        for scope, _, name in (item.rpartition("=") for item in self.encoding):
            try:
                "".encode(name)
                known = scope in ("", "log", "run", "events", "propensities", "ratings")
            except (LookupError, ValueError):
                known = False
            if not known:
                raise RanklensError(f"--encoding: {quote(scope or name)} is not known.")
            given[scope] = codecs.lookup(name).name.removesuffix("-sig")
        return given.get(kind, given[""])
# fmt: on

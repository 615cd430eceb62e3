"""Signs that a log or a run is not what it was read as.

Each can make a worse ranker look as good as production, so each holds a pass. They are judged from
the counts that `io/grouping/signs.py` takes, which a summary keeps.
"""

from collections import Counter

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import quote
from ranklens.summary.table import Table
from ranklens.wording import share

_FEWEST = 5  # lists; fewer may be odd by chance


def report_shape(notices: Notices, counts: Counter[str], traffic: Table) -> None:
    impressions = traffic.total("impressions")
    if not _one_row(notices, counts, impressions):
        _no_top(notices, counts, impressions)
    _holes(notices, counts, impressions)
    _counts_as_rewards(notices, counts, traffic.total("rewarded_rows"))
    _pairs_twice(notices, counts)


def named(counts: Counter[str], prefix: str) -> dict[str, int]:
    """The counts whose keys begin with the prefix, by the rest of their keys."""
    return {k.removeprefix(prefix): n for k, n in sorted(counts.items()) if k.startswith(prefix)}


ONE_ROW = declare(
    "one_row_impressions",
    Severity.HOLD,
    "Half of the impressions or more have one row, which no candidate can reorder.",
)


def _one_row(notices: Notices, counts: Counter[str], impressions: float) -> bool:
    part = counts["one_row_impressions"] / impressions
    if part >= 0.5:
        notices.add(
            ONE_ROW,
            f"{share(part)} of the impressions have one row, so every ranker puts it in the same "
            "place. If the id names a row, name the id of the whole list with -c impression=NAME.",
        )
    return part >= 0.5


NO_TOP = declare(
    "no_top_position",
    Severity.HOLD,
    "Half of the lists or more have no row at the top, or after `--zero-based` a tenth start at 1.",
)


def _no_top(notices: Notices, counts: Counter[str], impressions: float) -> None:
    """Some lists start lower with good reason: a second page may be an impression of its own."""
    for key, most, problem in (
        ("shifted_lists", 0.1, "start at 1, though --zero-based says that the top is 0"),
        ("shifted_pages", 0.5, "start on page 1, though --zero-based says that the first is 0"),
        ("no_top_impressions", 0.5, "have no row at the top position"),
    ):
        if counts[key] >= max(_FEWEST, most * impressions):
            remedy = "Count every list from the same top."
            if key == "no_top_impressions":
                remedy = "Check the positions. If other content stood there, add --allow-gaps."
            notices.add(
                NO_TOP,
                f"{share(counts[key] / impressions)} of the lists {problem}. Rows that are read "
                f"as lower than they stood get too much weight. {remedy}",
            )
            return


HOLE = declare(
    "position_hole",
    Severity.HOLD,
    "After `--page-size` or `--zero-based`, most lists skip positions at the same place.",
)


def common_holes(counts: Counter[str], impressions: float) -> list[int]:
    """The positions that most of the lists that reach them jump to."""
    return sorted(
        int(position)
        for position, lists in named(counts, "hole:").items()
        if lists > counts[f"reached:{position}"] / 2 and lists >= max(_FEWEST, impressions / 100)
    )


def _holes(notices: Notices, counts: Counter[str], impressions: float) -> None:
    for position in common_holes(counts, impressions)[:1]:
        notices.add(
            HOLE,
            f"Of the lists that reach position {position}, "
            f"{share(counts[f'hole:{position}'] / counts[f'reached:{position}'])} have a hole just "
            "above it. Check that --page-size is the number of results on a full page, and that "
            "a --zero-based column has no 0 that means something else.",
        )


COUNTS_AS_REWARDS = declare(
    "counts_as_rewards",
    Severity.HOLD,
    "The rewards seem to be totals over many impressions, by their values and a column's name.",
)
ROW_PER_SHOWING = "ranklens needs a row for each time that a document was shown."


def are_totals(graded: int, rewarded_rows: float) -> bool:
    """Double clicks make a few rewards other than 1. Totals make many."""
    return graded >= max(_FEWEST, rewarded_rows / 4)


def _counts_as_rewards(notices: Notices, counts: Counter[str], rewarded_rows: float) -> None:
    if are_totals(graded := counts["count_like_rewards"], rewarded_rows):
        notices.add(
            COUNTS_AS_REWARDS,
            f"{share(graded / rewarded_rows)} of the rewards are other than 1, and the columns' "
            "names suggest that they are counts or rates over many impressions. Values, intervals "
            f"and propensities would then be wrong: {ROW_PER_SHOWING}",
        )


PAIRS_TWICE = declare(
    "run_pairs_twice",
    Severity.HOLD,
    "A run lists half of its documents or more twice for a query, in different places.",
)


def _pairs_twice(notices: Notices, counts: Counter[str]) -> None:
    for name, twice in named(counts, "run_pairs_twice:").items():
        if (part := twice / counts[f"run_pairs:{name}"]) >= 0.5:
            notices.add(
                PAIRS_TWICE,
                f"The run {quote(name)} lists {share(part)} of its documents twice or more, with "
                "different scores or ranks, and the best one counts. If it holds several rankers, "
                "give each a file. If it ranks each impression, name that id with "
                "-c run.impression=NAME.",
            )

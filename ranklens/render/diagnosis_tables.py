"""The tables that only `diagnose` shows."""

from collections.abc import Iterator
from itertools import groupby

from ranklens.diagnostics.log_health import COUNTS
from ranklens.render.blocks import Bar, Cell, Digits, Table, percent
from ranklens.results.estimates import Result

_MOST_POSITIONS = 60


def weights(result: Result) -> Iterator[Table]:
    if (w := result.weights) and w.max is not None and w.p99 is not None:
        yield Table(
            "Weights of the rewarded rows",
            [],
            ["count", "ESS", "maximum", "99th percentile", "mass in top 1%"],
            [
                [
                    f"{w.count:,}",
                    f"{w.ess:,.0f}",
                    f"{w.max:,.1f}",
                    f"{w.p99:,.1f}",
                    percent(w.top_share),
                ]
            ],
            ["weight: 1 / propensity, the chance that a user looked at the row."],
        )


def positions(result: Result) -> Iterator[Table]:
    shown = result.positions[:_MOST_POSITIONS]
    if not shown:
        return
    largest = max(max(p.reward_rate, p.corrected_rate) for p in shown) or 1
    digits = Digits.of([largest])
    caption = [
        "corrected: the reward rate if every row had been looked at. Under a good ranker it "
        "falls with position; if it rises, the propensities over-correct."
    ]
    if len(result.positions) > len(shown):
        caption.append(
            f"--format json lists the other {len(result.positions) - len(shown):,} positions."
        )
    yield Table(
        "By position",
        [],
        ["position", "rows", "reward rate", "", "propensity", "corrected", ""],
        [
            [
                str(p.position),
                f"{p.rows:,}",
                digits.plain(p.reward_rate),
                Bar(p.reward_rate / largest),
                f"{p.propensity:.3g}" if p.propensity < 0.001 else f"{p.propensity:.3f}",
                digits.plain(p.corrected_rate),
                Bar(p.corrected_rate / largest),
            ]
            for p in shown
        ],
        caption,
    )


def clip_ladder(result: Result) -> Iterator[Table]:
    if len(result.clip_ladder) > 1:
        rankers = list(result.clip_ladder[0].changes)[:5]
        yield Table(
            "What --clip would trade: the change in each ranker's "
            f"{result.settings['metrics'][0]} (ips)",
            [],
            ["clip", "clipped", "ESS", *rankers],
            [
                [
                    f"{s.clip:,.0f}" if s.clip else "none",
                    f"{s.n_clipped:,}",
                    f"{s.ess:,.0f}",
                    *(percent(s.changes[r], "+") for r in rankers),
                ]
                for s in result.clip_ladder
            ],
        )


def movers(result: Result) -> Iterator[Table]:
    for ranker, group in groupby(result.movers, lambda mover: mover.ranker):
        listed = list(group)
        each, whole = (
            Digits.of(m.difference for m in listed),
            Digits.of(m.contribution for m in listed),
        )
        yield Table(
            f"Queries that gain and lose most under {ranker} ({result.settings['metrics'][0]}, "
            "ips)",
            ["query"],
            ["impressions", "rewarded rows", "difference", "contribution"],
            [
                [
                    m.query,
                    f"{m.impressions:,}",
                    f"{m.rewarded_rows:,}",
                    each.signed(m.difference),
                    whole.signed(m.contribution),
                ]
                for m in listed
            ],
            [
                "contribution: the query's part of the whole log's difference. Few rewards make "
                "it noisy."
            ],
        )


def counts(result: Result) -> Table:
    settings = result.settings
    applies = {
        "event": bool(result.counts["events"]),
        "rewarded_ids": bool(result.counts["rewarded_ids"]),
        "filtered": bool(settings["where"]),
        "skipped": bool(settings["where"]),
        "max_rewards": bool(settings["max_rewards"]),
        "window": bool(settings["window_seconds"]),
        "depth": bool(settings["depth"]),
    }
    rows: list[list[Cell]] = [
        [meaning, f"{result.counts[name]:,}"]
        for name, meaning in COUNTS.items()
        if all(used for word, used in applies.items() if word in name)
    ]
    for name in settings["rankers"] if settings["click_model"] else ():
        rows.append(
            [
                f"impressions where {name} ranks nothing",
                f"{result.counts['missing_impressions'][name]:,}",
            ]
        )
        rows.append(
            [f"shown rows that {name} leaves out", f"{result.counts['unranked_rows'][name]:,}"]
        )
    return Table("The data", ["what"], ["count"], rows)

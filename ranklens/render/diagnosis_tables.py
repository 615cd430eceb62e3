"""The tables that only `diagnose` shows: weights, positions, clipping, movers and counts."""

from itertools import groupby

from ranklens.diagnostics.log_health import COUNTS
from ranklens.render.blocks import Bar, Block, Cell, Digits, Table, percent
from ranklens.results.estimates import Result

_MOST_POSITIONS = 60


def weights(result: Result) -> list[Block]:
    found = result.weights
    if not found or found.max is None or found.p99 is None:
        return []
    cells: dict[str, Cell] = {
        "count": f"{found.count:,}",
        "ESS": f"{found.ess:,.0f}",
        "maximum": f"{found.max:,.1f}",
        "99th percentile": f"{found.p99:,.1f}",
        "mass in top 1%": percent(found.top_share),
    }
    caption = "weight: 1 / propensity, the chance that a user looked at the row."
    return [Table.of("Weights of the rewarded rows", 0, [cells], [caption])]


def positions(result: Result) -> list[Block]:
    shown, rest = result.positions[:_MOST_POSITIONS], result.positions[_MOST_POSITIONS:]
    if not shown:
        return []
    largest = max(max(p.reward_rate, p.corrected_rate) for p in shown) or 1
    digits = Digits.of([largest])
    caption = [
        "corrected: the reward rate if every row had been looked at. Under a good ranker it "
        "falls with position; if it rises, the propensities over-correct."
    ]
    if rest:
        caption.append(f"--format json lists the other {len(rest):,} positions.")
    rows: list[dict[str, Cell]] = [
        {
            "position": str(p.position),
            "rows": f"{p.rows:,}",
            "reward rate": digits.plain(p.reward_rate),
            "": Bar(p.reward_rate / largest),
            "propensity": f"{p.propensity:.3g}" if p.propensity < 0.001 else f"{p.propensity:.3f}",
            "corrected": digits.plain(p.corrected_rate),
            " ": Bar(p.corrected_rate / largest),
        }
        for p in shown
    ]
    return [Table.of("By position", 0, rows, caption)]


def clip_ladder(result: Result) -> list[Block]:
    steps = result.clip_ladder
    if len(steps) < 2:
        return []
    rows: list[list[Cell]] = [
        ["rows clipped", *(f"{step.n_clipped:,}" for step in steps)],
        ["ESS", *(f"{step.ess:,.0f}" for step in steps)],
    ]
    for name in steps[0].changes:
        rows.append([name, *(percent(step.changes[name], "+") for step in steps)])
    title = f"What --clip would trade: the change in each ranker's {result.settings['metrics'][0]}"
    clips = [f"{step.clip:,.0f}" if step.clip else "none" for step in steps]
    return [Table(f"{title} (ips)", ["clip"], clips, rows)]


def movers(result: Result) -> list[Block]:
    tables: list[Block] = []
    caption = "contribution: the query's part of the whole difference. Few rewards make it noisy."
    for ranker, group in groupby(result.movers, lambda mover: mover.ranker):
        listed = list(group)
        each = Digits.of(mover.difference for mover in listed)
        whole = Digits.of(mover.contribution for mover in listed)
        rows: list[dict[str, Cell]] = [
            {
                "query": mover.query,
                "impressions": f"{mover.impressions:,}",
                "rewarded rows": f"{mover.rewarded_rows:,}",
                "difference": each.signed(mover.difference),
                "contribution": whole.signed(mover.contribution),
            }
            for mover in listed
        ]
        title = f"Queries that gain and lose most under {ranker}"
        tables.append(
            Table.of(f"{title} ({result.settings['metrics'][0]}, ips)", 1, rows, [caption])
        )
    return tables


def counts(result: Result) -> list[Block]:
    """A count that is 0 is left out where the option or the input behind it was not used."""
    settings, found = result.settings, result.counts
    used = {
        "event": found["events"],
        "rewarded_ids": found["rewarded_ids"],
        "filtered": settings["where"],
        "skipped": settings["where"],
        "max_rewards": settings["max_rewards"],
        "window": settings["window_seconds"],
        "depth": settings["depth"],
    }
    shown = {
        meaning: found[name]
        for name, meaning in COUNTS.items()
        if found[name] or all(used[word] for word in used if word in name)
    }
    if settings["click_model"]:
        for name in settings["rankers"]:
            shown[f"impressions where {name} ranks nothing"] = found["missing_impressions"][name]
            shown[f"shown rows that {name} leaves out"] = found["unranked_rows"][name]
    return [Table("The data", ["what"], ["count"], [[k, f"{n:,}"] for k, n in shown.items()])]

"""The answer, with all that changes its meaning. Every format opens with these blocks.

For `compare`: the verdict, one sentence, one table, why the log cannot tell, what the answer
rests on, the segments that lose, and the gravest warning. That has to fit on one screen.
"""

from collections import Counter
from typing import Any

from ranklens.errors import listing
from ranklens.inference.gate import REASONS, Margin
from ranklens.render.blocks import TONES, Block, Cell, Table, Text, verdict_cell
from ranklens.render.standings import Standing, lift_range, reward_of, standings
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Result
from ranklens.wording import counted, level, share, signed_share

_OUTCOMES = {"good": "PASS", "bad": "FAIL", "unsure": "INCONCLUSIVE"}
_CLAIMS = {
    "better": "is better than",
    "no_worse": "is no worse than",
    "worse": "is worse than",
    "inconclusive": "cannot be judged against",
}
_MOST_REMARKS = 3  # of one kind; the details hold the rest


def opening(result: Result) -> list[Block]:
    """Of `estimate` and `compare`."""
    field = standings(result)
    if not field:
        return [Text(result.answer, "answer"), *conditions(result), *gravest_warning(result)]
    blocks: list[Block] = []
    if result.verdict:
        blocks.append(_headline(result, result.verdict, field))
    sentence = _of_sweep(result, field) if field[1:] else _of_row(result, field[0].deciding)
    blocks.append(Text(sentence, "answer"))
    if result.verdict or field[1:] or field[0].totals[1:]:
        blocks.append(_sweep_table(result, field) if field[1:] else _reward_table(field[0]))
    blocks += _why_inconclusive(result, field)
    blocks += _losing_segments(result, named=len(field) > 1)
    return [
        *blocks,
        *conditions(result, _meaning_of_range(result, field)),
        *gravest_warning(result),
    ]


def conditions(result: Any, *more: str) -> list[Block]:
    """What any command's answer rests on, and whom it speaks for."""
    settings, sentences = result.settings, []
    if description := (settings.get("propensities") or {}).get("description"):
        sentences.append(f"Position bias: {description}.")
    sentences += more
    if settings.get("where"):
        sentences.append(f"Only traffic with {' and '.join(settings['where'])}.")
    if (margin := Margin.parse(settings.get("margin", "0"))) != Margin():
        sentences.append(f"Margin: {margin}.")
    if settings.get("allow"):
        sentences.append(f"Waived: {listing(settings['allow'])}.")
    if settings.get("config"):
        sentences.append(f"Options from {settings['config']}.")
    text = " ".join(sentences)
    return [Text(text)] if text else []


def gravest_warning(result: Any) -> list[Block]:
    return [Text(f"Warning: {w.message}", "warning") for w in result.warnings[:1]]


def _headline(result: Result, verdict: str, field: list[Standing]) -> Text:
    tone = TONES[verdict]
    alike = sum(TONES.get(own.verdict or "") == tone for own in field)
    if len(field) > 1:
        outcome = {"good": "passed", "bad": "failed", "unsure": "undecided"}[tone]
        return Text(f"{_OUTCOMES[tone]}: {alike} of {len(field)} {outcome}", tone)
    if tone == "unsure":
        return Text(_OUTCOMES[tone], tone)
    return Text(f"{_OUTCOMES[tone]}: {verdict.replace('_', ' ')}", tone)


def _of_row(result: Result, row: Comparison) -> str:
    subject = row.ranker
    if row.ranker in _rerankers(result):
        subject += ", as a re-ranker of the shown list,"
    where = f" for {segment_text(row.segment)}" if row.segment else ""
    return f"{subject} {_claim(row)} {row.baseline}{where}{_traffic(result)}: {_size(result, row)}."


def _of_sweep(result: Result, field: list[Standing]) -> str:
    goal, rerankers = field[0].goal, _rerankers(result) & {own.name for own in field}
    scope = f"Against {goal.baseline} in {reward_of(goal)} ({goal.metric}){_traffic(result)}"
    if len(rerankers) == len(field):
        scope += ", each as a re-ranker of the shown list"
    elif rerankers:
        scope += f", with {listing(sorted(rerankers), 3)} as a re-ranker of the shown list"
    if best := getattr(result, "best", None):
        tied = len(getattr(result, "tied_with_best", ()))
        others = f", though {counted(tied, 'other')} cannot be told from it" if tied else ""
        return f"{scope}, the best is {best}{others}."
    tally = Counter(own.verdict or _direction(own.goal) for own in field)
    return f"{scope}: {', '.join(f'{n} {word}' for word, n in tally.items()).replace('_', ' ')}."


def _rerankers(result: Result) -> set[str]:
    return {estimate.ranker for estimate in result.estimates if estimate.rerank_only}


def _traffic(result: Result) -> str:
    if result.settings.get("missing") != "skip":
        return ""
    return f" on the {share(result.counts['traffic_share'])} of traffic that every ranker covers"


def _direction(row: Comparison) -> str:
    """Without a verdict, the side of 0 on which the whole range lies."""
    low, high = lift_range(row) or (row.ci_low, row.ci_high)
    if low is None or high is None or low < 0 < high:
        return "unclear"
    if low == high == 0:
        return "equal"
    return "higher" if low >= 0 else "lower"


def _claim(row: Comparison) -> str:
    if row.verdict and row.reasons != ["wide_interval"]:
        return _CLAIMS[row.verdict]
    direction = "unclear" if row.verdict else _direction(row)
    claims = {"unclear": "cannot be told from", "equal": "scores the same as"}
    return claims.get(direction, f"scores {direction} than")


def _figures(row: Comparison) -> tuple[str, str]:
    """The lift and its range, or the difference where the baseline's value leaves no lift."""
    if bounds := lift_range(row):
        return signed_share(row.lift or 0), " to ".join(map(signed_share, bounds))
    if row.difference is None:
        return "-", "-"
    span = "-" if row.ci_low is None else f"{row.ci_low:+.3g} to {row.ci_high:+.3g}"
    return f"{row.difference:+.3g}", span


def _size(result: Result, row: Comparison) -> str:
    (lift, span), reward = _figures(row), reward_of(row)
    if reward in result.settings.get("guardrails", ()):
        reward = f"the guardrail {reward}"
    if span == "-":
        return f"the log gives no interval for {reward} ({row.metric})"
    return f"{lift} in {reward} ({row.metric}; range {span})"


def _row_cells(row: Comparison) -> dict[str, Cell]:
    return dict(zip(("lift", "range"), _figures(row), strict=True))


def _reward_table(own: Standing) -> Table:
    rows = []
    for row in own.totals:
        cells = {"ranker": own.name, "reward": reward_of(row), **_row_cells(row)}
        rows.append(cells | {"verdict": verdict_cell(row.verdict)} if row.verdict else cells)
    return Table.of("", 2, rows)


def _sweep_table(result: Result, field: list[Standing]) -> Table:
    """A line for each candidate. Where the goal did not decide, the verdict says what did."""
    remarks = dict.fromkeys(getattr(result, "tied_with_best", ()), "tied")
    remarks[getattr(result, "best", None) or ""] = "best"
    rows = []
    for own in field:
        cells = {"ranker": own.name, **_row_cells(own.goal)}
        if own.deciding is not own.goal:
            remarks[own.name] = segment_text(own.deciding.segment) or reward_of(own.deciding)
        if own.verdict:
            cells["verdict"] = verdict_cell(own.verdict, remarks.get(own.name, ""))
        rows.append(cells)
    return Table.of("", 1, rows)


def _why_inconclusive(result: Result, field: list[Standing]) -> list[Block]:
    """For each set of reasons, of the most promising candidate that has them."""
    alike: dict[tuple[str, ...], list[Comparison]] = {}
    for own in field:
        if own.verdict == "inconclusive":
            alike.setdefault(tuple(own.deciding.reasons), []).append(own.deciding)
    blocks: list[Block] = []
    for row, *others in list(alike.values())[:_MOST_REMARKS]:
        text = _why(result, row)
        if len(field) > 1:
            like = f" (like {counted(len(others), 'other')})" if others else ""
            text = f"{row.ranker}{like}: {text}"
        blocks.append(Text(text))
    return blocks


def _why(result: Result, row: Comparison) -> str:
    warned = [warning.code for warning in result.warnings]
    sentences = [REASONS[code].replace("`", "") for code in row.reasons if code not in warned]
    if turning_point := getattr(row, "turning_point", None):
        sentences.append(f"It is {turning_point}.")
    if held := [code for code in row.reasons if code in warned]:
        sentences.append(f"No pass is given while this warning stands: {listing(held)}.")
    return " ".join([*sentences, getattr(row, "remedy", None) or ""]).strip()


def _losing_segments(result: Result, named: bool) -> list[Block]:
    losing = sorted(getattr(result, "losing_segments", ()), key=lambda row: row.lift or 0)
    if not losing:
        return []
    worst = losing[0]
    more = f", and {counted(len(losing) - 1, 'more segment')} too" if losing[1:] else ""
    text = f"{worst.ranker if named else 'It'} clearly loses for {segment_text(worst.segment)}"
    return [Text(f"{text}: {_figures(worst)[0]} in {reward_of(worst)}{more}.", "warning")]


def _meaning_of_range(result: Result, field: list[Standing]) -> str:
    confidence = level(result.settings["confidence"])
    curves = len(getattr(field[0].goal, "curves", ()))
    if curves > 1:
        return f"The range spans the {confidence} intervals under {curves} curves."
    return f"The range is a {confidence} interval."

"""The answer, with all that changes its meaning. Every format opens with these blocks.

For `compare`: the verdict, one sentence, one table, why the log cannot tell, what the answer
rests on, the segments that lose, and the gravest warning. That has to fit on one screen.
"""

from collections import Counter
from typing import Any

from ranklens.errors import listing
from ranklens.inference.trial import REASONS
from ranklens.options.margins import Margin
from ranklens.render.blocks import TONES, Block, Cell, Table, Text, verdict_cell
from ranklens.render.standings import Standing, lift_range, standings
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
    if len(field) == 1 and field[0].totals[1:]:
        blocks.append(_reward_table(field[0]))
    elif result.verdict or len(field) > 1:
        blocks.append(_candidate_table(result, field))
    listed = [Text(note.message, "advice") for note in result.notes if note.code == "to_rate"]
    blocks += [*_why_inconclusive(field, has_list=bool(listed)), *listed]
    blocks += _losing_segments(result)
    return [*blocks, *conditions(result, *_fine_print(result, field)), *gravest_warning(result)]


def conditions(result: Any, *more: str) -> list[Block]:
    """What any command's answer rests on, and whom it speaks for."""
    settings, sentences = getattr(result, "settings", {}), []
    if description := (settings.get("propensities") or {}).get("description"):
        sentences.append(f"Position bias: {description}.")
    sentences += more
    if settings.get("where"):
        sentences.append(f"Only traffic with {' and '.join(settings['where'])}.")
    usual = Margin.parse(settings.get("margin", "0"))
    own = settings.get("guardrail_margins", {})
    margins = [f"{own[name]} for {name}" for name in own if Margin.parse(own[name]) != usual]
    if margins or usual != Margin():
        sentences.append(f"Margin: {', and '.join([str(usual), *margins])}.")
    if settings.get("allow"):
        sentences.append(f"Waived: {listing(settings['allow'])}.")
    if settings.get("config"):
        sentences.append(f"Options from {settings['config']}.")
    text = " ".join(sentences)
    return [Text(text)] if text else []


def gravest_warning(result: Any) -> list[Block]:
    return [
        Text(f"Warning: {w.message} [{w.code}]", "warning")
        for w in getattr(result, "warnings", [])[:1]
    ]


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
    scope = f"Against {goal.baseline} in {goal.reward} ({goal.metric}){_traffic(result)}"
    if len(rerankers) == len(field):
        scope += ", each as a re-ranker of the shown list"
    elif rerankers:
        scope += f", with {listing(sorted(rerankers), 3)} as a re-ranker of the shown list"
    if best := result.best:
        tied = len(result.tied_with_best)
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
    (lift, span), reward = _figures(row), row.reward
    if reward in result.settings.get("guardrails", ()):
        reward = f"the guardrail {reward}"
    if span == "-":
        return f"the log gives no interval for {reward} ({row.metric})"
    if _is_lower_bound(result, row):
        lift = f"at least {lift}"
    return f"{lift} in {reward} ({row.metric}; range {span})"


def _is_lower_bound(result: Result, row: Comparison) -> bool:
    """Documents that were never shown count for nothing, unless they were rated."""
    bringing = {estimate.ranker for estimate in result.estimates if estimate.unshown_share}
    return row.ranker in bringing and row.baseline not in bringing and not row.rests_on_ratings


def _row_cells(row: Comparison) -> dict[str, Cell]:
    return dict(zip(("lift", "range"), _figures(row), strict=True))


def _reward_table(own: Standing) -> Table:
    """Of a lone candidate: a line for its goal, and one for each guardrail."""
    rows = []
    for row in own.totals:
        cells = {"reward": row.reward, **_row_cells(row)}
        rows.append(cells | {"verdict": verdict_cell(row.verdict)} if row.verdict else cells)
    return Table.of("", 1, rows)


def _candidate_table(result: Result, field: list[Standing]) -> Table:
    """A line for each candidate. Where the goal did not decide, the verdict says what did."""
    remarks = dict.fromkeys(result.tied_with_best, "tied")
    remarks[result.best or ""] = "best"
    rows = []
    for own in field:
        cells = {"ranker": own.name, **_row_cells(own.goal)}
        if own.deciding is not own.goal:
            remarks[own.name] = segment_text(own.deciding.segment) or own.deciding.reward
        if own.verdict:
            cells["verdict"] = verdict_cell(own.verdict, remarks.get(own.name, ""))
        rows.append(cells)
    return Table.of("", 1, rows)


def _why_inconclusive(field: list[Standing], has_list: bool) -> list[Block]:
    """For each set of reasons, of the most promising candidate that has them."""
    alike: dict[tuple[str, ...], list[Comparison]] = {}
    for own in field:
        if own.verdict == "inconclusive":
            alike.setdefault(tuple(own.deciding.reasons), []).append(own.deciding)
    blocks: list[Block] = []
    for row, *others in list(alike.values())[:_MOST_REMARKS]:
        text = _why(row, has_list)
        if len(field) > 1:
            like = f" (like {counted(len(others), 'other')})" if others else ""
            text = f"{row.ranker}{like}: {text}"
        blocks.append(Text(text, "advice"))
    return blocks


def _why(row: Comparison, has_list: bool) -> str:
    sentences = [REASONS[code] for code in row.reasons if code in REASONS]
    if row.turning_point:  # which says the same with figures
        sentences = [text for text in sentences if text != REASONS["curve_range"]]
        sentences.append(f"It is {row.turning_point}.")
    if holds := [code for code in row.reasons if code not in REASONS]:
        sentences.append(f"A warning stands in the way of a pass: {listing(holds)}.")
    if row.remedy and not (has_list and "--to-rate" in row.remedy):  # which was just done
        sentences.append(row.remedy)
    return " ".join(sentences)


def _losing_segments(result: Result) -> list[Block]:
    """Of the candidates that have not failed anyway."""
    losing = [row for row in result.losing_segments if result.verdicts[row.ranker] != "worse"]
    if not losing:
        return []
    worst = min(losing, key=lambda row: row.lift or 0)
    more = f" (the worst of {len(losing)} such losses)" if losing[1:] else ""
    text = f"{worst.ranker} clearly loses for {segment_text(worst.segment)}"
    return [Text(f"{text}: {_figures(worst)[0]} in {worst.reward}{more}.", "warning")]


def _fine_print(result: Result, field: list[Standing]) -> list[str]:
    confidence, curves = level(result.settings["confidence"]), len(field[0].goal.curves)
    over = f", over {curves} curves" if curves > 1 else ""
    sentences = [f"Ranges hold at {confidence}{over}."]
    if any(own.goal.rests_on_ratings for own in field):
        sentences.append("This rests on the ratings.")
    if field[1:] and (low := [own.name for own in field if _is_lower_bound(result, own.goal)]):
        sentences.append(f"Unshown documents count as 0, which understates {listing(low, 2)}.")
    return sentences

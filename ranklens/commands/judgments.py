"""`judgments`: one pass to sums per query and document, then a prior, grades and a file."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from ranklens.click_models.base import ClickModel
from ranklens.click_models.given import given_model
from ranklens.collectors.traffic import TrafficCollector
from ranklens.commands.curves import curve_for_values
from ranklens.commands.session import Request, Session, session_for
from ranklens.commands.summaries import split_inputs
from ranklens.diagnostics import log_health
from ranklens.diagnostics.notices import Notices
from ranklens.engine.tasks import Job
from ranklens.errors import RanklensError
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.log import Log
from ranklens.relevance import checks, judgment_files
from ranklens.relevance.grades import GradeCounts, Grader
from ranklens.relevance.judgment_files import Qrels, Writer
from ranklens.relevance.pair_sums import Pairs, PairSums
from ranklens.results.judgments import Grade, JudgmentsResult
from ranklens.storage.outputs import Kind, checked_output
from ranklens.wording import counted, level, share

_TOPICS = Kind("a topics file", lambda file: bool(re.match(rb"\S+\t[^\t\n]+\n", file.head())))


def run(request: Request) -> JudgmentsResult:
    if not request.options.output:
        raise RanklensError(
            "judgments needs a file to write, as in --output judgments.csv. Its name may end in "
            f"{', '.join(judgment_files.WRITERS)}."
        )
    return _judge(request, None)


def table(request: Request) -> pa.Table:
    """For the library. What the command would print is in the metadata, under `ranklens`."""
    kept: list[pa.Table] = []
    result = _judge(request, kept)
    return pa.concat_tables(kept).replace_schema_metadata(
        {"ranklens": json.dumps(result.to_dict())}
    )


def _judge(request: Request, kept: list[pa.Table] | None) -> JudgmentsResult:
    """Adds the rows to `kept`, if that is a list."""
    options, notices = request.options, Notices()
    with session_for(request, "judgments") as session:
        output = session.outputs.get("--output")
        write = judgment_files.writer_for(output) if output else None
        log = _open_log(session)
        model, propensities = curve_for_values(session, log, notices)
        job: Job = [partial(TrafficCollector, []), partial(PairSums, model)]
        collected, stats = session.read(log, job, learns=True)

        assert collected.aggregates.traffic
        traffic, counts = collected.aggregates.traffic.of(None), stats.counts
        if not options.allow_gaps and (sign := log_health.sampling_sign(counts, traffic)):
            raise RanklensError(sign)
        log_health.report_reading(notices, counts, traffic)
        pairs = Pairs.of(collected, session.workers, session.scratch)
        _check_rewards(pairs, model, propensities)
        grader = Grader.fitted(pairs, options.grades, options.confidence, session.workers)
        tally, files = GradeCounts(grader), []
        tables = _tables(request, pairs, grader, tally, kept)
        if output and write:
            files.append(output.name)
            if isinstance(write, Qrels):
                write = _qrels_for(session, pairs, files, notices)
            write(tables, output)
        else:
            list(tables)
    grades = tally.grades()
    nameless = traffic.total("shown_rows") - pairs.totals["sum:showings"]
    checks.report_left_out(notices, nameless, pairs.count - sum(grade.pairs for grade in grades))
    checks.report_thin(notices, grades)
    checks.report_assumed_curve(notices, propensities)
    settings = {
        "columns": log.columns,
        "propensities": propensities,
        "click_model": model.name,
        "where": list(options.where),
        "confidence": options.confidence,
        "grades": options.grades,
        "min_exposure": options.min_exposure,
    }
    return JudgmentsResult(
        answer=_answer(grades, files, options.confidence),
        log=log_health.log_size(counts, traffic),
        settings=settings,
        grades=grades,
        files=files,
        warnings=notices.warnings,
        notes=notices.notes,
        counts=log_health.public_counts(counts, traffic),
    )


def _open_log(session: Session) -> Log:
    logs, named = split_inputs(session.sources)
    if named:
        raise RanklensError(f"{named[0][0]} is a summary, which holds no documents.")
    given, arm = given_model(session.options, session.scratch)[0], session.options.arm
    labels = dict.fromkeys(given.key_columns, "a key column of --propensities")
    needs = Needs(
        roles={} if given.curves else {"propensity": "-c propensity"},
        lenient_roles=dict.fromkeys(PAIR_ROLES, "judgments"),
        labels=labels | ({arm: "--arm"} if arm else {}),
        doc_ids=True,
    )
    return session.open_log(logs, needs, {})


def _check_rewards(pairs: Pairs, model: ClickModel, propensities: dict[str, Any]) -> None:
    if not pairs.totals.get("sum:rewards"):
        raise RanklensError(
            "No shown row with a query has a reward, so there is nothing to grade by. Check "
            "-c reward=NAME and -c query=NAME."
        )
    are_clicks = pairs.totals["sum:rewards"] == pairs.totals["sum:rewards_squared"]
    if model.has_trust_bias and not (are_clicks or propensities.get("measured")):
        raise RanklensError(
            "--propensities holds a trust bias, which is a rate of clicks, but these rewards are "
            "not all 0 or 1. Measure the curve on this reward with --arm."
        )


def _tables(
    request: Request, pairs: Pairs, grader: Grader, tally: GradeCounts, kept: list[pa.Table] | None
) -> Iterator[pa.Table]:
    least = request.options.min_exposure
    for number, part in enumerate(pairs.parts, 1):
        if len(judged := grader.table(part, least)):
            tally.add(judged)
            if kept is not None:
                kept.append(judged)
            yield judged
        if request.progress:
            request.progress("Writing", number / len(pairs.parts))
    if not any(grade.pairs for grade in tally.grades()):
        raise RanklensError(
            f"--min-exposure {least:g} leaves out all {counted(pairs.count, 'pair')}. Lower it, or "
            "use a longer log."
        )


def _qrels_for(session: Session, pairs: Pairs, files: list[str], notices: Notices) -> Writer:
    """Adds to `files` the topics file, if one is needed."""
    unfit = frozenset().union(*session.workers.map(judgment_files.unfit_for_qrels, pairs.parts))
    topics = None
    if "query" in unfit:
        path = re.sub(r"(?i)\.qrels(\?.*)?$", r".topics.tsv\1", session.options.output or "")
        topics = checked_output("The topics file", path, _TOPICS, session.options.force)
        files.append(topics.name)
    checks.report_encoded(notices, unfit)
    return Qrels(unfit, topics)


def _answer(grades: list[Grade], files: list[str], confidence: float) -> str:
    pairs = sum(grade.pairs for grade in grades)
    sure = sum(grade.pairs * (grade.sure_share or 0) for grade in grades) / pairs
    near = sum(grade.pairs * (grade.within_one_share or 0) for grade in grades) / pairs
    where = f", in {' and '.join(files)}" if files else ""
    return (
        f"Graded {counted(pairs, 'pair')} of query and document from 0 to {len(grades) - 1}"
        f"{where}.\nAt {level(confidence)} confidence, the log settles the grade of {share(sure)} "
        f"of them, and of {share(near)} to within one."
    )

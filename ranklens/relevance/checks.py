"""What judgments and ratings have to say about themselves."""

from typing import Any

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.relevance.swaps import challengers, incoming_gain
from ranklens.relevance.to_rate import ToRate
from ranklens.relevance.valuation import Valuation
from ranklens.relevance.worth import LEAST_PAIRS
from ranklens.results.judgments import Grade
from ranklens.wording import counted, share

declare(
    "unjudged",
    Severity.NOTE,
    "`judgments` left out rows that lack a query, or pairs below `--min-exposure`.",
)
declare("guessed_grades", Severity.WARNING, "`judgments` had no propensities, and assumed η = 1.")
declare("thin_grades", Severity.WARNING, "The judged pairs average less than one look each.")
declare("encoded_ids", Severity.NOTE, "Qrels cannot hold some ids, so they are percent-encoded.")
declare("to_rate", Severity.NOTE, "What `--to-rate` listed, and how much of it needs rating.")
declare("ratings", Severity.NOTE, "What each rating is worth, and how much the ratings cover.")
declare(
    "ratings_refused",
    Severity.WARNING,
    "The ratings are not used: too few shown documents have one, or they do not rise with rewards.",
)


def report_left_out(notices: Notices, nameless_rows: float, thin_pairs: int) -> None:
    if nameless_rows:
        notices.add("unjudged", f"Left out {counted(nameless_rows, 'row')} with no query.")
    if thin_pairs:
        notices.add("unjudged", f"--min-exposure left out {counted(thin_pairs, 'pair')}.")


def report_assumed_curve(notices: Notices, propensities: dict[str, Any]) -> None:
    if propensities.get("assumed"):
        notices.add(
            "guessed_grades",
            "Position bias could not be measured from this log, so the grades assume η = 1. If "
            "users read further down than that, deep documents are graded too high. Give --eta or "
            "--propensities if you know better.",
        )


def report_thin(notices: Notices, grades: list[Grade]) -> None:
    looks = sum(grade.pairs * (grade.mean_exposure or 0) for grade in grades)
    if (mean := looks / sum(grade.pairs for grade in grades)) < 1:
        notices.add(
            "thin_grades",
            f"A pair was looked at {mean:.2g} times on average, so most grades only repeat the "
            "order that was shown. Use a longer log, or leave those out with --min-exposure 3.",
        )


def report_encoded(notices: Notices, columns: frozenset[str]) -> None:
    for column in sorted(columns):
        notices.add(
            "encoded_ids",
            f"Qrels cannot hold a space or a leading #, so each {column} is percent-encoded, as in "
            "red%20dress. Spell it the same way in your runs.",
        )


def report_to_rate(notices: Notices, listed: ToRate, file: str) -> None:
    if not listed.pairs.count:
        notices.add(
            "to_rate",
            f"{file} is empty: no candidate brings in a document that has an id, was not shown "
            "and has no rating yet.",
        )
        return
    message = f"Wrote {counted(listed.pairs.count, 'pair')} to {file}, most traffic first."
    most, nearly_all = listed.covering(0.8), listed.covering(0.95)
    if most and nearly_all:
        message += f" The first {most:,} cover 80% of the weight, and the first {nearly_all:,} 95%."
    elif most:
        message += f" The first {most:,} cover 80% of the weight."
    if listed.left_off:
        message += (
            f" Left off {counted(listed.left_off, 'lighter pair')}, with "
            f"{share(1 - listed.pairs['weight'].sum())} of the weight."
        )
    notices.add("to_rate", f"{message} Fill in the ratings, and pass the file to --ratings.")


def report_ratings(notices: Notices, valuation: Valuation, given: int) -> None:
    spec = valuation.spec
    pairs, calibration = valuation.rated(spec.model), valuation.calibration(spec.model)
    shown = int((pairs["sum:showings"] > 0).sum())
    if not calibration:
        notices.add(
            "ratings_refused",
            f"The ratings are not used. Learning what they are worth takes {LEAST_PAIRS} rated "
            f"pairs that the log shows, some with a reward, and it shows {shown:,}. --to-rate "
            "lists such pairs.",
        )
        return
    groups = zip(calibration.worth.ratings, calibration.worth.values, strict=True)
    worths = ", ".join(f"{value:.2g} at {rating:.3g}" for rating, value in groups)
    learned = f"Over {counted(shown, 'shown pair')}, the reward per look by rating is {worths}."
    if not calibration.rises:
        notices.add(
            "ratings_refused",
            f"The ratings are not used, as rewards do not clearly rise with them. {learned} Check "
            "that higher means better, or rate more of the list from --to-rate.",
        )
        return
    sentences = [f"{pairs.count:,} of {counted(given, 'rated pair')} match the log or a candidate."]
    for name in challengers(spec):
        rated = abs(incoming_gain(pairs, name, spec.options.baseline)).sum() / valuation.impressions
        if total := rated + sum(valuation.unrated(name, spec.model).values()):
            sentences.append(
                f"They cover {share(rated / total)} of the weight of the unshown documents that "
                f"set {name} apart from {spec.options.baseline}."
            )
    notices.add("ratings", " ".join([*sentences, learned]))

"""Every warning and note, by code. A warning doubts the result; a note only qualifies it."""

from ranklens.results import Notice

WARNINGS = {
    "low_ess": "The effective sample size is under a tenth of the rewarded rows.",
    "thin_evidence": "So few rewards carry a value that its normal interval is unreliable.",
    "placebo": "A ranker with all documents tied beats `logged` at 99.9% confidence.",
    "sensitive": (
        "The difference changes sign with the propensities raised to a power from 0.8 to 1.2."
    ),
    "propensity_mismatch": (
        "Documents that moved between positions contradict the given propensities."
    ),
    "unshown": "A ranker puts 5% or more of its discount on documents that were not shown.",
    "missing": (
        "A candidate ranks nothing in some impressions and `--missing` was not stated, or in all."
    ),
    "unranked": "Some shown rows have an empty or NaN score or rank.",
    "no_rewards": "No impression has a reward.",
    "all_rewarded": "Every impression has a reward.",
    "sampled_rows": "Rows without a reward seem to have been dropped. Only `diagnose` goes on.",
    "duplicates": "Rows, files or summaries were given twice, and count once.",
    "bad_rows": "`--skip-bad` left out impressions.",
    "unmatched_rewards": "Over 5% of the events or rewarded ids match no shown document.",
    "no_final_line_break": "A text file ends without a line break, in a column that is used.",
    "mean_weight": "The weights of a `--probability` candidate do not average 1.",
    "blind_metric": "The metric cannot tell one order of the shown rows from another.",
    "wide_margin": "An absolute `--margin` is over half of the baseline's value.",
    "early_events": "Some events come more than `--window` before their impression.",
    "other_columns": (
        "Summaries that were added took a reward or a candidate from different columns."
    ),
    "shared_impressions": (
        "Summaries that were added share a few impression ids, which count twice."
    ),
    "few_units": "The intervals rest on fewer than 30 users or queries, or a few of them dominate.",
}
NOTES = {
    "eta_assumed": "No propensities were given, so η = 1 is assumed.",
    "clipped": "Clipping biases the values.",
    "clip_ignored": "`compare` shows and judges unclipped terms.",
    "rerank_only": "A candidate knows only the shown rows.",
    "unshown_little": "A ranker puts under 5% of its discount on documents that were not shown.",
    "missing_stated": (
        "A candidate ranks nothing in some impressions, and `--missing` says what then."
    ),
    "unlisted": "A run does not list some shown documents.",
    "filtered": "What `--where`, `--max-rewards`, `--window` and `--depth` left out.",
    "events": "How many events were matched, unmatched and late.",
    "fitted_propensities": "The intervals include the uncertainty of the fitted propensities.",
    "pooled_apart": "`pooled` averages within each of several summaries.",
    "personalised": "`propensity` assumes that a query's order does not depend on the user.",
    "randomized": "`propensity --randomized` assumes that all of the traffic was shuffled.",
}


class Notices:
    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self.notes: list[Notice] = []

    def add(self, code: str, message: str) -> None:
        assert code in WARNINGS or code in NOTES
        (self.warnings if code in WARNINGS else self.notes).append(Notice(code, message))

"""The results of `estimate`, `compare` and `diagnose`, from a summary."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ranklens import wording
from ranklens.diagnostics import estimates, evidence, log_health, rankers
from ranklens.diagnostics.notices import Notices, waivable
from ranklens.errors import RanklensError, listing, quote
from ranklens.inference import weights
from ranklens.inference.analysis import Analysis
from ranklens.inference.gate import Gate
from ranklens.inference.sentences import basis_in_words, direction_of
from ranklens.options import LOGGED, Options
from ranklens.options.margins import Margin
from ranklens.propensities.experiment import cheapest_experiment
from ranklens.results.estimates import Comparison, Result
from ranklens.summary.keys import GOAL, SHOWN

_GATE_OPTIONS = ("baseline", "margin", "each_segment", "trust_propensities", "any")


def check_baseline(options: Options, candidates: list[str]) -> None:
    if options.baseline not in (LOGGED, *candidates):
        raise RanklensError(
            f"--baseline {quote(options.baseline)} is not one of the rankers: "
            f"{listing([LOGGED, *candidates])}."
        )


def check_gate(options: Options, candidates: list[str], has_segments: bool) -> None:
    """Refuse what `compare` cannot judge. It can be asked before the log is read."""
    Margin.parse(options.margin)
    if not set(candidates) - {options.baseline}:
        raise RanklensError(
            "compare needs a candidate besides the baseline. Give one with --score, --rank or "
            "--run."
        )
    if options.each_segment and not has_segments:
        raise RanklensError("--each-segment needs segments. Add --by COLUMN.")
    for code in set(options.allow) - set(known := sorted([*waivable(), "unranked"])):
        raise RanklensError(f"--allow takes one of {listing(known)}, not {quote(code)}.")


@dataclass(frozen=True)
class Report:
    analysis: Analysis
    notices: Notices  # with what the pass over the logs noticed
    missing_queries: Mapping[str, list[str]] = field(default_factory=dict)

    def estimate(self) -> Result:
        self._refuse_sampled()
        self._check()
        return self._result("estimate", self.analysis.comparisons())

    def compare(self) -> Result:
        analysis, options = self.analysis, self.analysis.options
        check_gate(options, analysis.candidates, bool(analysis.summary.settings.by))
        self._refuse_sampled()
        evidence.report_margins(self.notices, analysis)
        self._check()
        holds = [hold for hold in self.notices.holds if hold.code not in options.allow]
        gate = Gate(analysis, holds, self._experiment())
        result = self._result("compare", analysis.comparisons(gate.rows))
        rows = [row for own in gate.rows.values() for row in own]
        told = [row for row in rows if row.segment is None or row.verdict == "worse"]
        told.sort(key=lambda row: (row.verdict != "worse", row.verdict != "inconclusive"))
        best, tied = gate.best() if options.any else (None, [])
        settings = {name: getattr(options, name) for name in _GATE_OPTIONS}
        margins = {name: str(margin) for name, margin in gate.margins.items() if name != GOAL}
        return replace(
            result,
            answer="\n".join(row.explanation or "" for row in told),
            settings=result.settings
            | settings
            | {"allow": list(options.allow), "guardrail_margins": margins},
            verdict=gate.verdict,
            verdicts=gate.verdicts,
            losing_segments=gate.losing_segments(),
            best=best,
            tied_with_best=tied,
        )

    def diagnose(self, findings: list[str]) -> Result:
        analysis, findings = self.analysis, list(findings)
        if sign := self._sampling_sign():
            self.notices.add("sampled_rows", sign)
        self._check()
        result = self._result("diagnose", analysis.comparisons())
        stats, codes = weights.weight_stats(analysis), {w.code for w in result.warnings}
        if stats.count and not codes & {"low_ess", "thin_evidence"}:
            ess = wording.share(stats.ess / stats.count)
            findings.append(f"The weights are healthy: ESS is {ess} of the rewarded rows.")
        if not codes & {"duplicates", "bad_rows", "sampled_rows"}:
            findings.append("No duplicates, bad rows or signs of sampling were found.")
        answer = "No fault was found in this log."
        if codes:
            count = wording.counted(len(result.warnings), "warning")
            answer = f"This log needs a look before you trust it: {count}, in the findings below."
        warnings = [f"Warning: {warning.message}" for warning in result.warnings]
        return replace(
            result,
            answer=answer,
            weights=stats,
            positions=weights.position_stats(analysis.summary),
            clip_ladder=weights.clip_ladder(analysis),
            findings=[*warnings, *(note.message for note in result.notes), *findings],
        )

    def _sampling_sign(self) -> str | None:
        summary = self.analysis.summary
        if self.analysis.options.allow_gaps or summary.allow_gaps:
            return None
        return log_health.sampling_sign(summary.counts, summary.all_traffic)

    def _refuse_sampled(self) -> None:
        if sign := self._sampling_sign():
            raise RanklensError(f"{sign} `ranklens diagnose` reads such a log.")

    def _check(self) -> None:
        analysis, notices = self.analysis, self.notices
        log_health.report_reading(notices, analysis.summary.counts, analysis.summary.all_traffic)
        estimates.report_method(notices, analysis)
        if analysis.summary.settings.of_policies:
            rankers.report_policies(notices, analysis)
        else:
            evidence.report_blind_metrics(notices, analysis)
            # A curve that over-corrects this much explains an impossible rate by itself.
            if not evidence.report_placebo(notices, analysis):
                rankers.report_leakage(notices, analysis)
            rankers.report_coverage(notices, analysis, self.missing_queries)
            rankers.report_unshown(notices, analysis)
        estimates.report_noise(notices, analysis)

    def _experiment(self) -> str:
        summary = self.analysis.summary
        positions, traffic = summary.table("positions"), summary.table("traffic")
        rows, rewards = (np.bincount(positions.keys - 1, positions[n]) for n in ("rows", "reward"))
        eta = summary.settings.curves[GOAL][SHOWN]["eta"]
        impressions, rewarded = (round(traffic.total(n)) for n in ("impressions", "rewarded_rows"))
        return cheapest_experiment(
            rows, rewards, impressions, 1.0 if eta is None else eta, rewarded
        )

    def _result(self, command: str, comparisons: list[Comparison]) -> Result:
        analysis, summary = self.analysis, self.analysis.summary
        values = analysis.estimates()
        leading = comparisons[: len(analysis.challengers)]
        answer = "\n".join(direction_of(row, analysis.options.confidence) for row in leading)
        if not comparisons:
            value = "no value" if values[0].value is None else f"{values[0].value:.4g}"
            answer = (
                f"The logged order scores {value} in {summary.goal_name} ({analysis.metrics[0]}). "
                "Add a candidate with --score, --rank or --run to compare it."
            )
        size = log_health.log_size(summary.counts, summary.table("traffic"))
        return Result(
            command=command,
            answer=answer,
            log=size,
            period=summary.period,
            settings=self._settings(),
            estimates=values,
            comparisons=comparisons,
            warnings=self.notices.warnings,
            notes=self.notices.notes,
            counts=log_health.public_counts(summary.counts, summary.all_traffic) | self._coverage(),
            sensitivity=weights.sensitivity(analysis),
        )

    def _settings(self) -> dict[str, Any]:
        analysis, options = self.analysis, self.analysis.options
        settings = asdict(analysis.summary.settings)
        del settings["curves"]
        if given := settings["propensities"]:
            trusted = options.trust_propensities and not given.get("assumed")
            curves = analysis.summary.settings.curves[GOAL]
            etas = {name: curves[name]["eta"] for name in analysis.curves(GOAL)}
            given["description"] = basis_in_words(given, etas, trusted)
        return {
            "columns": analysis.summary.columns,
            **settings,
            "rankers": {name: settings["rankers"][name] for name in analysis.candidates},
            "metrics": analysis.metrics,
            "estimators": analysis.estimators,
            "reward": analysis.summary.goal_name,
            "guardrails": analysis.rewards[1:],
            "confidence": options.confidence,
            "sequential": options.sequential,
        }

    def _coverage(self) -> dict[str, Any]:
        summary, names = self.analysis.summary, self.analysis.candidates
        judged, every = summary.table("traffic"), summary.all_traffic
        counts: dict[str, Any] = {
            "traffic_share": judged.total("impressions") / every.total("impressions")
        }
        for key, column in (("missing_impressions", "missing"), ("unranked_rows", "unranked_rows")):
            counts[key] = dict.fromkeys(names, 0)
            if not summary.settings.of_policies:
                counts[key] = {n: round(summary.table("coverage").total(column, n)) for n in names}
        return counts

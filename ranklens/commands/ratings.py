"""`--to-rate` and `--ratings`: what `estimate` and `compare` do for them, around their pass."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ranklens.arrays.rows import Rows
from ranklens.collectors.estimation import MakeCollector
from ranklens.commands.session import Session
from ranklens.diagnostics.notices import Notices
from ranklens.errors import RanklensError
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.layout import Needs
from ranklens.io.columns.roles import PAIR_ROLES
from ranklens.io.formats.sources import find_sources, without_repeats
from ranklens.io.log import Log
from ranklens.relevance.checks import report_ratings, report_to_rate
from ranklens.relevance.rating_files import Ratings, read_ratings
from ranklens.relevance.swaps import SPILL, SwapSums, challengers
from ranklens.relevance.to_rate import ToRate
from ranklens.relevance.valuation import Valuation, rated_and_rest
from ranklens.storage.spill import Spill, partitions
from ranklens.summary.aggregates import PartialResult


@dataclass(frozen=True)
class RatingStep:
    option: str  # the one that asked for it
    ratings: Ratings | None

    @staticmethod
    def of(session: Session, spec: EstimationSpec, with_summaries: bool) -> "RatingStep | None":
        """None without either option. The ratings are read now, so that a bad file fails early."""
        options = session.options
        if not (options.ratings or options.to_rate):
            return None
        option = "--ratings" if options.ratings else "--to-rate"
        if with_summaries:
            raise RanklensError(f"{option} needs the logs, as summaries hold no documents.")
        if options.probability or not challengers(spec):
            raise RanklensError(f"{option} needs a candidate from --run, --score or --rank.")
        if not options.ratings:
            return RatingStep(option, None)
        if (judged := spec.estimator((*options.estimator, "ips")[0])).terms_of != "ips":
            raise RanklensError(
                f"--ratings adds to ips and snips, not to --estimator {judged.name}. Drop one."
            )
        sources = without_repeats(find_sources(options.ratings, session.scratch), by_content=False)
        session.protect(sources)
        return RatingStep(option, read_ratings(sources, options.encoding_of("ratings")))

    @property
    def collector(self) -> MakeCollector:
        return partial(SwapSums, ratings=self.ratings)

    def needs(self, needs: Needs, spec: EstimationSpec) -> Needs:
        roles = {role: self.option for role in PAIR_ROLES if role not in needs.roles}
        return replace(
            needs,
            lenient_roles=roles | dict(needs.lenient_roles),
            optional=tuple(role for role in needs.optional if role not in roles),
            doc_ids=bool(spec.options.to_rate),
        )

    def finish(
        self, session: Session, spec: EstimationSpec, log: Log, collected: PartialResult
    ) -> tuple[Notices, Valuation | None]:
        """Writes --to-rate. The valuation is None without --ratings, or if they are refused."""
        sums, notices, valuation = collected.spills[SPILL], Notices(), None
        if self.ratings:
            valuation = _valuation(session, spec, self.ratings, sums, collected)
            report_ratings(notices, valuation, self.ratings.count)
        if output := session.outputs.get("--to-rate"):
            listed = ToRate.of(spec, self.ratings, sums, session.workers)
            output.write(listed.text(log))
            report_to_rate(notices, listed, output.name)
        return notices, valuation if valuation and valuation.is_evidence else None


def _valuation(
    session: Session, spec: EstimationSpec, ratings: Ratings, sums: Spill, collected: PartialResult
) -> Valuation:
    task = partial(rated_and_rest, spec, ratings, sums)
    pairs = Rows.concat([own for own in session.workers.map(task, partitions(sums.rows)) if own])
    if np.isnan(pairs["rating"]).all():
        raise RanklensError(
            f"--ratings: none of its {ratings.count:,} pairs is in the log or a candidate's lists. "
            "Spell queries and documents as the log does; a spreadsheet may have changed them."
        )
    traffic, metric = collected.aggregates.traffic, spec.metric_names[0]
    assert traffic
    rankers = (spec.options.baseline, *challengers(spec))
    unshown = {name: traffic.total("unshown", name, metric) for name in rankers}
    return Valuation(spec, pairs, traffic.total("impressions"), unshown)

"""The method in plain loops. It shares no code with ranklens."""

import math
import statistics
from collections import defaultdict


def impressions_of(rows):
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["impression_id"]].append(row)
    return list(grouped.values())


def shown_of(rows):
    return sorted((r for r in rows if r["position"] is not None), key=lambda r: r["position"])


def discount(metric, place, last, propensity):
    family, k = metric.split("@")
    if place > int(k):
        return 0.0
    if family == "clicks":
        return propensity(place) if place <= last else 0.0
    return {"dcg": 1 / math.log2(place + 1), "top": 1.0, "rr": 1 / place}[family]


def spans_by_value(items, value):
    """Each item with the indices that it shares with its ties, lowest value first."""
    values = sorted(value(item) for item in items)
    return [(item, [i for i, v in enumerate(values) if v == value(item)]) for item in items]


class Logged:
    def order(self, rows):
        """(row or None, indices) for each ranked document, and the rows that stay in place."""
        return [], shown_of(rows)


class Score:
    def __init__(self, column):
        self.column = column

    def order(self, rows):
        scored = [r for r in rows if r[self.column] is not None and not math.isnan(r[self.column])]
        return spans_by_value(scored, lambda r: -r[self.column]), []


class Rank(Score):
    def order(self, rows):
        ranked = [r for r in rows if r[self.column] is not None]
        used = [r["position"] for r in shown_of(rows)]
        ranks, last = sorted(r[self.column] for r in ranked), max(used, default=0)
        rearranged = [rank for rank in ranks if rank <= last] == used
        order, index = [], 0
        for rank in sorted(set(ranks)):
            wanted = rank
            if rearranged:
                wanted = used.index(rank) + 1 if rank <= last else rank - last + len(used)
            while index < wanted - 1:
                order.append((None, [index]))
                index += 1
            tied = [r for r in ranked if r[self.column] == rank]
            order += [(r, list(range(index, index + len(tied)))) for r in tied]
            index += len(tied)
        return order, []


class Run:
    def __init__(self, rows, key="query_id"):
        self.key, self.lists = key, defaultdict(dict)
        for row in rows:
            scores = self.lists[row[key]]
            scores[row["doc_id"]] = max(row["score"], scores.get(row["doc_id"], -math.inf))

    def order(self, rows):
        scores, first, later = self.lists[rows[0][self.key]], {}, []
        for row in shown_of(rows):
            if first.setdefault(row["doc_id"], row) is not row:
                later.append(row)
        spans = spans_by_value(list(scores), lambda doc: -scores[doc])
        unshown = {doc: {"doc_id": doc, "position": None} for doc in scores}
        return [((unshown | first)[doc], indices) for doc, indices in spans], later if spans else []


def placed(ranker, rows, metric, propensity, missing="logged"):
    """(row, discount) for each ranked document, and the discount left to unshown ones."""
    order, staying = ranker.order(rows)
    if not order and missing == "logged":
        staying = shown_of(rows)
    last = max((r["position"] for r in shown_of(rows)), default=0)
    free = [r["position"] for r in shown_of(rows) if not any(r is s for s in staying)]

    def at(index):
        place = free[index] if index < len(free) else last + index - len(free) + 1
        return discount(metric, place, last, propensity)

    pairs = [(row, discount(metric, row["position"], last, propensity)) for row in staying]
    pairs += [(row, sum(map(at, span)) / len(span)) for row, span in order if row]
    unshown = sum(
        sum(at(i) for i in span if i < len(free)) / len(span)
        for row, span in order
        if not row or row["position"] is None
    )
    return pairs, unshown


def ratio(numerators, denominators):
    value = sum(numerators) / sum(denominators)
    residuals = [u - value * v for u, v in zip(numerators, denominators, strict=True)]
    spread = statistics.variance(residuals) / len(residuals)
    return value, math.sqrt(spread) / statistics.fmean(denominators)


def evaluate(log, ranker, metric, propensity, clip=math.inf, missing="logged", baseline=None):
    """Everything that an estimate and its comparison with the baseline should say.

    A row's own `propensity`, if it has one, goes before the curve.
    """
    u, d, v, weights, gaps, unshown, offered = [], [], [], [], [0.0], 0.0, 0.0
    for rows in impressions_of(log):
        pairs, lost = placed(ranker, rows, metric, propensity, missing)
        own = {id(row): value for row, value in pairs}
        base = {
            id(r): x for r, x in placed(baseline or Logged(), rows, metric, propensity, missing)[0]
        }
        unshown += lost
        offered += sum(value for _, value in placed(Logged(), rows, metric, propensity)[0])
        u.append(0.0), d.append(0.0), v.append(0.0)
        for row in shown_of(rows):
            raw = 1 / (row.get("propensity") or propensity(row["position"]))
            weight, gap = min(raw, clip), own.get(id(row), 0) - base.get(id(row), 0)
            u[-1] += row["click"] * weight * own.get(id(row), 0)
            d[-1] += row["click"] * weight * gap
            v[-1] += row["click"] * weight
            gaps.append(gap * weight)
            weights += [raw] if row["click"] else []
    ones, used = [1] * len(u), [min(w, clip) for w in weights]
    return {
        "ips": ratio(u, ones),
        "snips": ratio(u, v),
        "ips difference": ratio(d, ones),
        "snips difference": ratio(d, v),
        "terms": u,
        "differences": d,
        "extremes": (min(gaps), max(gaps)),
        "ess": sum(used) ** 2 / sum(w * w for w in used),
        "n_clipped": sum(w > clip * (1 + 1e-12) for w in weights),
        "unshown_share": unshown / offered,
        "weights": used,
    }


def guarded_interval(found, log, z=1.959963984540054):
    """The ips difference's interval, after one imagined reward on each side."""
    rewards = [row["click"] for row in log]
    scale = sum(r * r for r in rewards) / sum(rewards)

    def bound(terms, side):
        return statistics.fmean(terms) + side * z * statistics.stdev(terms) / math.sqrt(len(terms))

    d, (worst, best) = found["differences"], found["extremes"]
    return (
        min(bound(d, -1), bound([*d, worst * scale], -1)),
        max(bound(d, 1), bound([*d, best * scale], 1)),
    )


def pooled_terms(log, ranker, metric, propensity):
    """Per impression: each reward times its pair's summed discount over its summed propensity."""
    discounts, propensities = defaultdict(float), defaultdict(float)
    for rows in impressions_of(log):
        query = rows[0]["query_id"]
        for row, value in placed(ranker, rows, metric, propensity)[0]:
            discounts[query, row["doc_id"]] += value
        for row in shown_of(rows):
            propensities[query, row["doc_id"]] += propensity(row["position"])
    return [
        sum(
            r["click"]
            * discounts[r["query_id"], r["doc_id"]]
            / propensities[r["query_id"], r["doc_id"]]
            for r in shown_of(rows)
        )
        for rows in impressions_of(log)
    ]

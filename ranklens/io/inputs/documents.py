"""The columns of a log that describe a document: its id, position, rewards and candidates' values.

They are the ones that may come as lists. `Documents` unfolds them, and parses each by its role.
"""

from collections import Counter

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import EMPTY_KEY, id_keys, mix
from ranklens.arrays.rows import Rows
from ranklens.io.columns import lists, padding
from ranklens.io.columns.cells import UNSHOWN, Cells
from ranklens.io.columns.layout import Layout, LayoutFinder
from ranklens.io.columns.roles import ROLES
from ranklens.io.formats.base import is_list, is_text, plain
from ranklens.options import MAX_POSITION


class Documents:
    """Of one chunk. `cells` has a row for each document, whatever the layout."""

    def __init__(
        self, finder: LayoutFinder, layout: Layout, outer: Cells, identities: bool, digits: bool
    ) -> None:
        self._finder, self._layout, self._outer = finder, layout, outer
        self._identities, self._digits = identities, digits
        self._doc = layout.doc if identities or "doc" in layout.needed else None
        self._padded: Array | None = None
        self.items = self._unfolded() if layout.lists else None
        self.cells = self.items.cells if self.items else outer

    def _unfolded(self) -> lists.Items:
        layout = self._layout
        played = [("doc", self._doc), *layout.needed.items(), *layout.values.values()]
        names = [name for role, name in played if name and ROLES[role].per_row]
        for column in layout.guardrails.values():
            kind = plain(self._outer.columns[column]).type
            if not (is_list(kind) or is_text(kind)):
                raise lists.not_a_list(self._outer, column)
            if "rewarded" not in layout.roles:
                names.append(column)
        return lists.Items(self._outer, names, layout.bars)

    def added_to(self, rows: Rows, counts: Counter[str]) -> Rows:
        """The rows, which have the impressions' columns so far, with those of their documents."""
        cells, layout, doc = self.cells, self._layout, self._doc
        rows = rows.take(self.items.parents) if self.items else rows
        labels = None
        if doc and doc == layout.roles.get("reward"):
            labels = lists.split_off_labels(cells, doc)
        if doc:
            ids = cells.ids(doc, "doc")
            rows["doc" if "doc" in layout.needed else "identity"] = docs = id_keys(ids)
            self._padded = padding.find_padding(cells, docs, self._finder.options.padding)
        position = rows["position"] = self._positions(rows.pop("page", None))
        shown = position != UNSHOWN if position.max() == UNSHOWN else True
        if doc and "doc" in layout.needed:
            cells.require(doc, ids, shown, padding.ADVICE)
            if self._finder.needs.doc_ids:
                rows["doc_id"] = ids
        if doc and labels is not None:
            cells.columns = {**cells.columns, doc: labels}
        rewards = self._rewards(rows, counts)
        if shown is not True and "position" in layout.roles:
            problem = "is the position of a rewarded row, which must have been shown."
            for reward in rewards.values():
                cells.reject("position", layout.roles["position"], ~shown & (reward > 0), problem)
        if self._identities and not doc:  # a repeat must then agree in everything
            for reward in rewards.values():
                rows["identity"] = mix(rows["identity"] + reward.astype(np.float64).view(np.uint64))
            rows["identity"] = np.where(shown, rows["identity"], EMPTY_KEY)
        rows.update(rewards)
        self._add_values(rows, shown)
        return rows

    def without_padding(self, rows: Rows) -> Rows:
        if self._padded is None:
            return rows
        keep = ~self._padded
        if self.items:  # a list of nothing else is an empty one, and still counts
            empty = ragged.sums(keep, self.items.starts) == 0
            blanks = self.items.starts[:-1][empty]
            keep[blanks] = True
            for name in ("position", "reward", *self._layout.guardrails):
                rows[name] = rows[name].copy()
                rows[name][blanks] = UNSHOWN if name == "position" else 0
        return rows.filter(keep)

    def _positions(self, page: Array | None) -> Array:
        cells, items, column = self.cells, self.items, self._layout.roles.get("position")
        if column:
            position = cells.places(column, "position", column in self._layout.zero_based)
        elif items:
            position = items.order.astype(np.int32) + 1
            if self._padded is not None:  # which may stand in front
                before = self._padded.cumsum() - self._padded
                before -= before.take(items.starts.take(items.parents))
                position -= before.astype(np.int32)
        else:
            position = np.ones(cells.count, np.int32)
        if items and items.blank is not None:
            position = np.where(items.blank, np.int32(UNSHOWN), position)
        if page is None:
            return position
        size, shown = self._finder.options.page_size or 0, position != UNSHOWN
        overall = (page.astype(np.int64) - 1) * size + position
        blamed = column or next(iter(cells.columns))
        past_page = shown & (position > size)
        cells.reject("position", blamed, past_page, f"lies past --page-size {size}.")
        beyond = shown & (overall > MAX_POSITION)
        cells.reject("position", blamed, beyond, f"has no page, or lies past {MAX_POSITION:,}.")
        return np.where(shown & ~beyond, overall, position).astype(np.int32)

    def _rewards(self, rows: Rows, counts: Counter[str]) -> dict[str, Array]:
        """The goal's, and those of the guardrails that the log itself holds."""
        cells, roles, guardrails = self.cells, self._layout.roles, self._layout.guardrails
        if "rewarded" in roles:  # guardrails are then lists of ids too
            columns = {"reward": roles["rewarded"]} | guardrails
            return {key: self._from_ids(key, name, rows, counts) for key, name in columns.items()}
        rewards = {key: cells.rewards(column, None) for key, column in guardrails.items()}
        if "reward" not in roles:
            return rewards | {"reward": np.zeros(cells.count, np.int8)}
        reader = cells.reader
        if roles["reward"] not in reader.columns and roles["reward"] not in reader.source.partition:
            counts["rows_without_reward_field"] += cells.count
        for guardrail in self._finder.guardrails:
            if guardrail.source == "label":
                rewards[guardrail.key] = cells.has_label(roles["reward"], guardrail.target)
        return rewards | {"reward": cells.rewards(roles["reward"], self._finder.prices)}

    def _from_ids(self, key: str, column: str, rows: Rows, counts: Counter[str]) -> Array:
        """Rewards from a list of the ids that got one. Each goes to its first showing."""
        assert self.items
        listed = lists.as_lists(self._outer.columns[column], self._layout.bars)
        starts = self.items.starts
        parents = ragged.group_index(ragged.starts_of(lists.lengths_of(listed)))
        ids = Cells(self._outer.reader, {column: listed.flatten()}, len(parents), str)
        if self._outer.ignored is not None:
            ids.ignore(self._outer.ignored.take(parents))
        wanted = id_keys(ids.ids(column, "doc"))
        ids.ignore(wanted == EMPTY_KEY)
        padding.find_padding(ids, wanted, self._finder.options.padding)
        if ids.ignored is not None:
            parents, wanted = parents[~ids.ignored], wanted[~ids.ignored]
        order = ragged.sort_order(self.items.parents, rows["position"])
        firsts, lasts = starts.take(parents), starts.take(parents + 1) - 1
        found = ragged.first_matches(rows["doc"].take(order), firsts, lasts, wanted)
        found = order.take(found[found >= 0])
        found = found[rows["position"].take(found) != UNSHOWN]
        counts["rewarded_ids"] += len(wanted)
        counts["unmatched_rewarded_ids"] += len(wanted) - len(found)
        counts.update({f"read:{key}": len(wanted), f"found:{key}": len(wanted)})
        counts[f"matched:{key}"] += len(found)
        reward = np.zeros(len(order), np.int8)
        reward[found] = 1
        return reward

    def _add_values(self, rows: Rows, shown: Array | bool) -> None:
        cells, depth = self.cells, self._finder.options.depth or MAX_POSITION
        for name, (role, column) in self._layout.values.items():
            match ROLES[role].kind:
                case "propensity":
                    rows[name] = cells.chances(column, rows["position"] <= depth)
                case "choice":
                    rows[name] = cells.chances(column, shown, may_be_zero=True)
                case "position":
                    zero_based = column in self._layout.zero_based
                    rows[name] = cells.places(column, "candidate", zero_based)
                case _:
                    rows[name] = cells.scores(column)
            if role == "score":
                digits = cells.lost_digits(column, rows[name], self._digits)
                if digits is not None:
                    rows[f"digits:{name}"] = digits

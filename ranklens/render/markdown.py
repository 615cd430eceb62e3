"""A page as a pull-request comment, in GitHub's Markdown."""

import re

from ranklens.render.blocks import Bar, Block, Bullets, Cell, Page, Table, Text, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s)")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|(?<=\w):(?=//)|(?<=\bwww)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " "})
_FORMS = {"aside": "<sub>{}</sub>", "warning": "> {}"}
_FORMS |= dict.fromkeys(("good", "bad", "unsure"), "## {}")


def escaped(text: str) -> str:
    """Text that stays text: no markup, HTML, link or mention."""
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    return _MENTION.sub(r"\g<0>&#8203;", _LIST_NUMBER.sub(r"\1\\\2", text))


def markdown_text(page: Page, folded: bool = False) -> str:
    details = list(map(_block, page.details))
    if folded:
        details = ["<details>\n<summary>Details</summary>", *details, "</details>"]
    return "\n\n".join([*map(_block, page.opening), *details]) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Bullets):
        return "\n".join([f"**{block.title}**\n", *(f"- {escaped(item)}" for item in block.items)])
    if block.tone == "command":
        return "    " + printable(block.text).replace("\n", " ")
    return _FORMS.get(block.tone, "{}").format(escaped(block.text))


def _cell(cell: Cell, is_label: bool) -> str:
    if isinstance(cell, Text):
        return escaped(cell.text)
    return escaped(str(cell)) if is_label else str(cell)


def _table(table: Table) -> str:
    headers, labels = [*table.labels, *table.figures], len(table.labels)
    kept = [number for number, cell in enumerate(table.rows[0]) if not isinstance(cell, Bar)]
    lines = [
        [escaped(headers[number]) for number in kept],
        [":--" if n < labels or isinstance(table.rows[0][n], Text) else "--:" for n in kept],
        *([_cell(row[number], number < labels) for number in kept] for row in table.rows),
    ]
    parts = ["\n".join(f"| {' | '.join(line)} |" for line in lines)]
    if table.title:
        parts.insert(0, f"**{escaped(table.title)}**")
    if table.caption:
        parts.append(_block(Text(" ".join(table.caption), "aside")))
    return "\n\n".join(parts)

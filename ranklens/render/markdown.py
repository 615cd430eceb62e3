"""Blocks as a pull-request comment."""

import re

from ranklens.render.blocks import Block, Bullets, Table, Text, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s)")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|(?<=\w):(?=//)|(?<=\bwww)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " "})


def escaped(text: str) -> str:
    """Text that stays text: no markup, HTML, link or mention."""
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    return _MENTION.sub(r"\g<0>&#8203;", _LIST_NUMBER.sub(r"\1\\\2", text))


def markdown_text(blocks: list[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Table):
        return _grid(block)
    if isinstance(block, Bullets):
        return "\n".join([f"**{block.title}**\n", *(f"- {escaped(item)}" for item in block.items)])
    return _text(block)


def _text(block: Text) -> str:
    if block.tone == "command":
        return "    " + printable(block.text).replace("\n", " ")
    if block.tone in ("good", "bad", "unsure"):
        return f"## {escaped(block.text)}"
    return f"<sub>{escaped(block.text)}</sub>" if block.tone == "aside" else escaped(block.text)


def _grid(grid: Table) -> str:
    headers, labels = [*grid.labels, *grid.figures], len(grid.labels)
    kept = [number for number, cell in enumerate(grid.rows[0]) if isinstance(cell, str)]
    lines = [
        [escaped(headers[number]) for number in kept],
        [":--" if number < labels else "--:" for number in kept],
        *([escaped(str(row[n])) if n < labels else str(row[n]) for n in kept] for row in grid.rows),
    ]
    parts = [f"**{escaped(grid.title)}**", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(
        parts + [f"<sub>{escaped(' '.join(grid.caption))}</sub>"] * bool(grid.caption)
    )

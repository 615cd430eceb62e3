"""Blocks for a terminal or a pipe, drawn by rich. Users' text is never read as its markup."""

import io

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as Styled

from ranklens.render.blocks import Bar, Block, Bullets, Cell, Table, Text, printable

_STYLES = {
    "answer": "bold",
    "good": "bold green",
    "bad": "bold red",
    "unsure": "bold yellow",
    "warning": "yellow",
    "aside": "dim",
    "command": "cyan",
    "advice": "",
    "plain": "",
}
_LINES, _SWEEP_LINES = 15, 19  # of a verdict on one candidate, and on many besides their rows
_MORE = " More with --verbose."
_BAR_WIDTH = 10
_NARROWEST = 12  # of a column of words


def terminal_text(blocks: list[Block], screen: Console) -> str:
    """Drawn for the width and the colours of `screen`, which is not written to."""
    text = io.StringIO()
    colours = screen.color_system if screen.is_terminal else None
    console = Console(
        file=text,
        width=max(40, screen.width),
        force_terminal=bool(colours),
        no_color=screen.no_color,
        highlight=False,
    )
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if previous and not (isinstance(block, Text) and isinstance(previous, Text)):
            console.print()
        if isinstance(block, Text):
            console.print(
                Styled(printable(block.text), _STYLES[block.tone]),
                soft_wrap=block.tone == "command",
            )
        elif isinstance(block, Bullets):
            _print_bullets(console, block)
        else:
            _print_table(console, block)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def brief_text(blocks: list[Block], screen: Console, candidates: int) -> str:
    """An opening on one screen, with a line left for stderr. The answer and its caveats stay whole.

    If it is too long, it gives up its hint, blank lines and rules, then the ends of its advice.
    """
    most = _SWEEP_LINES + candidates if candidates > 1 else _LINES
    hint = Text(_MORE.strip(), "aside")
    lines = terminal_text([*blocks, hint], screen).splitlines(keepends=True)
    while len(lines) > most:
        lines = terminal_text(blocks, screen).splitlines(keepends=True)
        lines = [line for line in lines if line.strip("─\n")]
        if (shorter := _with_less_advice(blocks)) == blocks:
            break
        blocks = shorter
    return "".join(lines)


def _with_less_advice(blocks: list[Block]) -> list[Block]:
    for index, block in reversed(list(enumerate(blocks))):
        if isinstance(block, Text) and block.tone == "advice":
            kept, stop, _ = block.text.removesuffix(_MORE).rpartition(". ")
            if stop:
                return [*blocks[:index], Text(f"{kept}.{_MORE}", "advice"), *blocks[index + 1 :]]
    return blocks


def _print_bullets(console: Console, bullets: Bullets) -> None:
    console.print(Styled(bullets.title, "bold"))
    for item in bullets.items:
        lines = Styled(printable(item)).wrap(console, console.width - 2)
        for number, line in enumerate(lines):
            console.print(Styled("  " if number else "- ") + line, soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    headers = [_drawn(header) for header in (*table.labels, *table.figures)]
    rows = [list(map(_drawn, row)) for row in table.rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(headers, *rows, strict=True)]
    words = [
        n for n, cell in enumerate(table.rows[0]) if n < len(table.labels) or isinstance(cell, Text)
    ]
    # Long words fold to fit the screen. Figures never do: the table grows past it instead.
    excess = sum(widths) + 2 * (len(widths) - 1) - console.width
    while (
        excess > 0 and words and widths[widest := max(words, key=widths.__getitem__)] > _NARROWEST
    ):
        widths[widest] -= 1
        excess -= 1
    drawn = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    for number, (header, width) in enumerate(zip(headers, widths, strict=True)):
        left = number in words or isinstance(table.rows[0][number], Bar)
        drawn.add_column(header, width=width, overflow="fold", justify="left" if left else "right")
    for row in rows:
        drawn.add_row(*row)
    if table.title:
        console.print(Styled(printable(table.title), "bold"))
    screen_width = console.width
    console.width += max(0, excess) + 2
    console.print(drawn)
    console.width = screen_width
    for line in table.caption:
        console.print(Styled(printable(line), "dim"))


def _drawn(cell: Cell) -> Styled:
    if isinstance(cell, Bar):
        return Styled(_bar(cell), "cyan")
    text, tone = cell if isinstance(cell, Text) else Text(cell)
    return Styled(printable(text).replace("\n", "\\n"), _STYLES[tone])


def _bar(bar: Bar) -> str:
    if bar.signed:
        half = _BAR_WIDTH // 2
        filled = "█" * round(abs(bar.share) * half)
        return f"{filled:>{half}}│" if bar.share < 0 else f"{'':>{half}}│{filled}"
    whole, eighths = divmod(round(bar.share * _BAR_WIDTH * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()

"""Blocks for a terminal or a pipe."""

import io

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as Styled

from ranklens.render.blocks import Bar, Block, Bullets, Cell, Table, Text, printable

_STYLES = {
    "answer": "bold",
    "good": "bold green",
    "bad": "bold red",
    "unsure": "bold yellow",
    "aside": "dim",
    "command": "cyan",
    "plain": "",
}
_BAR_WIDTH = 10
_NARROWEST_LABEL = 10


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
            _print_grid(console, block)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _print_bullets(console: Console, bullets: Bullets) -> None:
    console.print(Styled(bullets.title, "bold"))
    for item in bullets.items:
        lines = Styled(printable(item)).wrap(console, console.width - 2)
        for number, line in enumerate(lines):
            console.print(Styled("  " if number else "- ") + line, soft_wrap=True)


def _print_grid(console: Console, grid: Table) -> None:
    headers = [_drawn(header) for header in (*grid.labels, *grid.figures)]
    rows = [list(map(_drawn, row)) for row in grid.rows]
    widths = [max(map(cell_len, column)) for column in zip(headers, *rows, strict=True)]
    # Long labels fold to fit the screen. Figures never do: the table grows past it instead.
    excess, labels = sum(widths) + 2 * (len(widths) - 1) - console.width, range(len(grid.labels))
    for number in sorted(labels, key=lambda number: -widths[number]):
        taken = max(0, min(excess, widths[number] - _NARROWEST_LABEL))
        widths[number], excess = widths[number] - taken, excess - taken
    table = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    for number, (header, width) in enumerate(zip(headers, widths, strict=True)):
        is_bar = any(isinstance(row[number], Bar) for row in grid.rows[:1])
        table.add_column(
            Styled(header),
            width=width,
            overflow="fold",
            justify="left" if number in labels or is_bar else "right",
            style="cyan" if is_bar else "",
        )
    for row in rows:
        table.add_row(*map(Styled, row))
    console.print(Styled(printable(grid.title), "bold"))
    screen_width, console.width = console.width, console.width + max(0, excess) + 2
    console.print(table)
    console.width = screen_width
    for line in grid.caption:
        console.print(Styled(printable(line), "dim"))


def _drawn(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell).replace("\n", "\\n")
    if cell.signed:
        half = _BAR_WIDTH // 2
        bar = "█" * round(abs(cell.share) * half)
        return f"{bar:>{half}}│" if cell.share < 0 else f"{'':>{half}}│{bar}"
    whole, eighths = divmod(round(cell.share * _BAR_WIDTH * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()

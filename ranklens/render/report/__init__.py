"""A page as one HTML file, with no script and no need of a network.

Its libraries are in an extra, and are imported only when a report is asked for.
"""

from datetime import date
from typing import Any

from ranklens import __version__
from ranklens.errors import import_extra
from ranklens.render.blocks import Bar, Table, Text, printable


def check_installed() -> None:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report", "--html")


def html_text(result: Any, command: str) -> str:
    import jinja2

    from ranklens.render.pages import page
    from ranklens.render.report import plots

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=printable,
        kind=lambda block: type(block).__name__,
        headers=_headers,
    )
    return environment.get_template("report.html").render(
        page=page(result, with_warnings=True),
        plots=plots,
        today=date.today(),
        period=[time[:10] for time in getattr(result, "period", None) or ()],
        command=command,
        version=__version__,
    )


def _headers(table: Table) -> list[str | Text]:
    """Bars are left to the charts. The header of verdicts is aligned as they are."""
    columns = zip([*table.labels, *table.figures], table.rows[0], strict=True)
    return [
        Text(header) if isinstance(cell, Text) else header
        for header, cell in columns
        if not isinstance(cell, Bar)
    ]

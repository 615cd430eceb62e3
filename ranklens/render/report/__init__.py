"""One HTML file that needs no network. Its libraries are imported only when it is asked for."""

from ranklens.errors import import_extra
from ranklens.results.estimates import Result
from ranklens.results.propensities import PropensityResult


def check_installed() -> None:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report", "--html")


def html_text(result: Result | PropensityResult, command: str) -> str:
    from ranklens.render.report.document import document

    return document(result, command)

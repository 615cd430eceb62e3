"""The parser, with options made from their one declaration."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ranklens import __version__
from ranklens.cli.invocation import COMMANDS, CONFIG_SPECS, Invocation, specs_of
from ranklens.errors import ERROR_EXIT
from ranklens.options import Spec, flag

_LOGS = "Click logs or saved summaries: files, folders, globs, s3:// or gs:// URLs, or - for stdin."


class _Parsed(BaseException):
    """Carries an `Invocation` out of typer."""


def parse(words: list[str]) -> Invocation | int:
    """What to run, or the exit code if typer has answered, as with help or a usage error."""
    try:
        build_app(None if "_RANKLENS_COMPLETE" in os.environ else words)(
            words, prog_name="ranklens"
        )
    except _Parsed as parsed:
        return Invocation(*parsed.args)
    except SystemExit as stop:
        # typer exits 1 on a broken pipe or an abort, which would read as "worse".
        return ERROR_EXIT if stop.code else 0
    return ERROR_EXIT


def _parameter(name: str, spec: Spec) -> inspect.Parameter:
    kind: Any = str if spec.kind is object else spec.kind
    option = typer.Option(
        flag(name),
        *([spec.short] if spec.short else []),
        help=spec.help + (" Repeatable." if spec.repeats else ""),
        metavar=spec.metavar,
        hidden=not spec.help,
        rich_help_panel=spec.group,
        show_default=False,
        autocompletion=(lambda: list(spec.choices)) if spec.choices else None,
    )
    annotation = Annotated[(list[kind] if spec.repeats else kind) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _handler(command: str, with_options: bool) -> Callable[..., None]:
    def handle(paths: Any, **values: Any) -> None:
        given = {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value != []
        }
        raise _Parsed(command, paths, given)

    if command == "simulate":
        argument: Any = Annotated[
            str, typer.Argument(metavar="OUT", help="A .parquet, .csv or .csv.gz file.")
        ]
    else:
        argument = Annotated[list[str], typer.Argument(metavar="LOG", help=_LOGS)]
    parameters = [inspect.Parameter("paths", inspect.Parameter.KEYWORD_ONLY, annotation=argument)]
    specs = specs_of(command) if with_options else {}
    # A flag that a config file sets is turned off with --no-FLAG.
    flags = [name for name, spec in specs.items() if spec.kind is bool and name not in CONFIG_SPECS]
    specs |= {f"no_{name}": Spec(bool, "", "", "") for name in flags if command != "simulate"}
    parameters += [_parameter(name, spec) for name, spec in specs.items()]
    handle.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    handle.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return handle


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ranklens {__version__}")
        raise typer.Exit


def build_app(words: list[str] | None = None) -> typer.Typer:
    """Only the commands among `words`, if given, get their options, which saves start-up time."""
    app = typer.Typer(
        name="ranklens",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback(epilog="Try it: ranklens simulate clicks.parquet")
    def ranklens(
        version: Annotated[
            bool,
            typer.Option(
                "--version", help="Show the version.", callback=_show_version, is_eager=True
            ),
        ] = False,
    ) -> None:
        """Tell from logged clicks whether a new ranker is better, corrected for position bias."""

    for command, (help, example) in COMMANDS.items():
        handler = _handler(command, with_options=words is None or command in words)
        app.command(command, help=f"{help}\n\nExample: {example}")(handler)
    return app

"""The parser. Its commands and options are built from their declarations in `ranklens.options`."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from ranklens import __version__
from ranklens.errors import ERROR_EXIT
from ranklens.options import Spec, flag
from ranklens.options.commands import COMMANDS, specs_of

_LOGS = "Click logs or saved summaries: files, folders, globs, s3:// or gs:// URLs, or - for stdin."
_OUT = "A .parquet, .csv or .csv.gz file."


class Invocation(NamedTuple):
    command: str
    paths: list[str]  # the logs, or the one file that `simulate` writes
    given: dict[str, Any]  # the options that were stated


class _Parsed(BaseException):
    """Carries an `Invocation` out of typer, so that no work runs under its error handling."""


class _NoTypeNames:
    """typer's help would give `<bool>` beside each flag, and `<list[str]>` beside the logs."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
            elif isinstance(parameter, TyperArgument):
                vars(parameter)["display_type_rich"] = lambda ctx: None
        return parameters


class _Command(_NoTypeNames, TyperCommand): ...


class _Group(_NoTypeNames, TyperGroup): ...


def parse(words: list[str]) -> Invocation | int:
    """What to run, or the exit code if typer has answered, as with help or a usage error."""
    app = build_app(list(COMMANDS) if "_RANKLENS_COMPLETE" in os.environ else words)
    try:
        app(words, prog_name="ranklens")
    except _Parsed as parsed:
        return Invocation(*parsed.args)
    except SystemExit as stop:
        # typer exits 1 on a broken pipe or an abort, which would read as "worse".
        return ERROR_EXIT if stop.code else 0
    return ERROR_EXIT


def _annotation(name: str, spec: Spec) -> Any:
    kind: Any = str if spec.kind is object else spec.kind
    option = typer.Option(
        *filter(None, [flag(name), spec.short]),
        help=f"{spec.help} Repeatable." if spec.repeats else spec.help,
        metavar=spec.metavar or None,
        hidden=not spec.help,
        rich_help_panel=spec.group,
        show_default=False,
        autocompletion=(lambda: list(spec.choices)) if spec.choices else None,
    )
    return Annotated[(list[kind] if spec.repeats else kind) | None, option]


def _handler(command: str, specs: dict[str, Spec]) -> Callable[..., None]:
    """A function with the signature from which typer builds the command."""
    # A flag that a config file sets is turned off with a hidden --no-FLAG.
    flags = [name for name, spec in specs.items() if spec.kind is bool and name != "no_config"]
    negations = {f"no_{name}": Spec(bool, "", "", "") for name in flags}

    def handle(paths: str | list[str], **values: Any) -> None:
        stated = {name: values[name] for name in specs if values[name] not in (None, [])}
        stated |= {name: False for name in flags if values[f"no_{name}"]}
        raise _Parsed(command, [paths] if isinstance(paths, str) else paths, stated)

    paths: Any = Annotated[list[str], typer.Argument(metavar="LOG", help=_LOGS)]
    if not COMMANDS[command].reads_log:
        paths = Annotated[str, typer.Argument(metavar="OUT", help=_OUT)]
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("paths", keyword, annotation=paths)] + [
        inspect.Parameter(name, keyword, default=None, annotation=_annotation(name, spec))
        for name, spec in (specs | negations).items()
    ]
    handle.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    handle.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return handle


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ranklens {__version__}")
        raise typer.Exit


def build_app(words: list[str]) -> typer.Typer:
    """Only the commands among `words` get their options, which saves start-up time."""
    app = typer.Typer(
        name="ranklens",
        cls=_Group,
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

    for name, command in COMMANDS.items():
        handler = _handler(name, specs_of(name) if name in words else {})
        app.command(name, cls=_Command, help=f"{command.help}\n\nExample: {command.example}")(
            handler
        )
    return app

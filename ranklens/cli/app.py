"""The commands, with options made from their one declaration."""

import inspect
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import typer

from ranklens import __version__
from ranklens.cli.process import Finished, collect_garbage_from_here, load_array_libraries
from ranklens.errors import redact
from ranklens.options import Declared, Delivery, Options, Spec, flag
from ranklens.simulation.scenario import Scenario

COMMANDS = {
    "estimate": (
        "Each ranker's value, and its difference from the logged order.",
        "ranklens estimate clicks.parquet --score new --eta 1",
    ),
    "compare": (
        "The gate: is a candidate better, no worse, or worse?\n\nExits 0 on a pass, 1 if a "
        "candidate is worse, 3 if the log cannot tell, and 2 on any error.",
        "ranklens compare clicks.parquet --score new --eta 1 --margin 1%",
    ),
    "diagnose": (
        "Can this log be trusted? Its weights, positions and faults.",
        "ranklens diagnose clicks.parquet --score new --eta 1 --movers 5",
    ),
    "propensity": (
        "Measure position bias: how often each position is looked at.",
        "ranklens propensity ab_test.parquet --output propensities.csv",
    ),
    "simulate": (
        "Write a log whose true values are known, and print them.",
        "ranklens simulate clicks.parquet --impressions 50000",
    ),
}
_LOGS = "Click logs or saved summaries: files, folders, globs, s3:// or gs:// URLs, or - for stdin."
_CONFIG = {
    "config": Spec(
        str,
        "FILE",
        "Take options from this TOML file. Default: ranklens.toml, or the tool.ranklens table of "
        "pyproject.toml, in this folder.",
        "Running",
    ),
    "no_config": Spec(bool, "", "Take options from no file.", "Running"),
}


def specs_of(command: str) -> dict[str, Spec]:
    if command == "simulate":
        return Scenario.specs() | Delivery.specs(command)
    return Options.specs(command) | Delivery.specs(command) | _CONFIG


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
        load_array_libraries()
        given = {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value != []
        }
        raise Finished(
            _simulate(paths, given) if command == "simulate" else _read_log(command, paths, given)
        )

    if command == "simulate":
        argument: Any = Annotated[
            str, typer.Argument(metavar="OUT", help="A .parquet, .csv or .csv.gz file.")
        ]
    else:
        argument = Annotated[list[str], typer.Argument(metavar="LOG", help=_LOGS)]
    parameters = [inspect.Parameter("paths", inspect.Parameter.KEYWORD_ONLY, annotation=argument)]
    specs = specs_of(command) if with_options else {}
    # A flag that a config file sets is turned off with --no-FLAG.
    flags = [name for name, spec in specs.items() if spec.kind is bool and name not in _CONFIG]
    specs |= {f"no_{name}": Spec(bool, "", "", "") for name in flags if command != "simulate"}
    parameters += [_parameter(name, spec) for name, spec in specs.items()]
    handle.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    handle.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return handle


def _own(kind: type[Declared], given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in kind.specs()}


def _simulate(out: str, given: dict[str, Any]) -> int:
    from ranklens.cli.output import deliver, progress_bar
    from ranklens.commands import simulating

    collect_garbage_from_here()
    delivery = Delivery.of(_own(Delivery, given))
    with progress_bar(delivery.quiet) as progress:
        result = simulating.run(out, Scenario.of(_own(Scenario, given)), progress)
    deliver(result, delivery)
    return 0


def _read_log(command: str, paths: list[str], given: dict[str, Any]) -> int:
    from ranklens.cli.config import with_config
    from ranklens.cli.output import deliver, progress_bar
    from ranklens.commands import estimating, measuring
    from ranklens.commands.session import Request
    from ranklens.storage.locations import Location

    collect_garbage_from_here()
    given |= {
        name: False for name in specs_of(command) if given.get(f"no_{name}") and name != "config"
    }
    config, given = (
        (None, given)
        if given.get("no_config")
        else with_config(command, given, given.get("config"))
    )
    options, delivery = (
        Options.of(_own(Options, given), command),
        Delivery.of(_own(Delivery, given)),
    )
    if delivery.html:
        from ranklens.render import report

        report.check_installed()
    with progress_bar(delivery.quiet) as progress:
        request = Request(
            paths, options, progress, True, {"--html": delivery.html} if delivery.html else {}
        )
        result = (
            measuring.run(request) if command == "propensity" else estimating.run(command, request)
        )
    result = replace(result, settings=result.settings | {"config": config})
    if delivery.html:
        typed = shlex.join(["ranklens", *map(redact, sys.argv[1:])])
        Location.of(delivery.html).write(report.html_text(result, typed))
    deliver(result, delivery)
    return getattr(result, "exit_code", 0)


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

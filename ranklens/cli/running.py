"""From a parsed command line to its printed result and exit code."""

import shlex
import sys
from dataclasses import replace
from typing import Any

from ranklens.cli.config import with_config
from ranklens.cli.invocation import Invocation, specs_of
from ranklens.cli.output import deliver, progress_bar
from ranklens.commands import estimate as estimating
from ranklens.commands import propensity as measuring
from ranklens.commands.session import Request
from ranklens.errors import redact
from ranklens.options import Declared, Delivery, Options
from ranklens.simulation.scenario import Scenario
from ranklens.storage.locations import Location


def run(invocation: Invocation) -> int:
    command, paths, given = invocation
    return _simulate(paths, given) if command == "simulate" else _read_log(command, paths, given)


def _own(kind: type[Declared], given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in kind.specs()}


def _simulate(out: str, given: dict[str, Any]) -> int:
    from ranklens.commands import simulate as simulating

    delivery = Delivery.of(_own(Delivery, given))
    with progress_bar(delivery.quiet) as progress:
        result = simulating.run(out, Scenario.of(_own(Scenario, given)), progress)
    deliver(result, delivery)
    return 0


def _read_log(command: str, paths: list[str], given: dict[str, Any]) -> int:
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

"""From a parsed command line to its printed result and exit code."""

import shlex
import sys
from dataclasses import replace
from typing import Any

from ranklens.cli.config import with_config
from ranklens.cli.output import deliver, progress_bar
from ranklens.commands import dispatch
from ranklens.commands.session import Request
from ranklens.errors import redact
from ranklens.options import Delivery
from ranklens.options.commands import COMMANDS
from ranklens.render import report
from ranklens.storage.locations import Location


def run(command: str, paths: list[str], given: dict[str, Any]) -> int:
    if COMMANDS[command].reads_log:
        given = with_config(command, given)
    delivery = Delivery.of({name: given.pop(name) for name in Delivery.specs() if name in given})
    options = COMMANDS[command].declared.of(given, command)
    outputs = {}
    if delivery.html:
        report.check_installed()
        outputs["--html"] = delivery.html
    with progress_bar(delivery.quiet) as progress:
        request = Request(paths, options, progress, may_fork=True, other_outputs=outputs)
        result = dispatch.run(command, request)
    if COMMANDS[command].reads_log:
        result = replace(result, settings=result.settings | {"config": delivery.config})
    if delivery.html:
        typed = shlex.join(["ranklens", *map(redact, sys.argv[1:])])
        Location.of(delivery.html).write(report.html_text(result, typed))
    deliver(result, delivery)
    return getattr(result, "exit_code", 0)

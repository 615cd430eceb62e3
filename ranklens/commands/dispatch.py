"""From a command's name to the module that runs it, for the command line and the library alike."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ranklens.commands.session import Request
from ranklens.engine.workers import Progress
from ranklens.errors import RanklensError
from ranklens.options.commands import COMMANDS
from ranklens.options.keywords import with_keywords
from ranklens.options.spec import ESTIMATING


def run(
    command: str, inputs: Sequence[Any], options: Any, progress: Progress | None = None, **how: Any
) -> Any:
    """The command's result. `how` holds further fields of its `Request`."""
    module = import_module(f"ranklens.commands.{COMMANDS[command].module}")
    if not COMMANDS[command].reads_log:
        return module.run(os.fspath(inputs[0]), options, progress)
    request = Request(inputs, options, progress, **how)
    return module.run(command, request) if command in ESTIMATING else module.run(request)


def call(command: str, arguments: dict[str, Any]) -> Any:
    """Run a function of the library on its `locals()`. Errors name keywords in place of flags."""
    given, declared = dict(arguments), COMMANDS[command].declared
    unknown = given.pop("unknown")
    first = given.pop("log" if COMMANDS[command].reads_log else "out")
    inputs = list(first) if isinstance(first, list | tuple) else [first]
    try:
        return run(command, inputs, declared.of(given | unknown, command))
    except RanklensError as error:
        error.args = (with_keywords(str(error), declared.specs(), [inputs, given]),)
        raise

"""From a command's name to the module that runs it, for the command line and the library alike."""

import os
from importlib import import_module
from typing import Any

from ranklens.commands.session import Request
from ranklens.errors import RanklensError
from ranklens.options.commands import COMMANDS
from ranklens.options.keywords import with_keywords
from ranklens.options.spec import ESTIMATING


def run(command: str, request: Request, function: str = "run") -> Any:
    """The command's result."""
    module = import_module(f"ranklens.commands.{COMMANDS[command].module}")
    work = getattr(module, function)
    if not COMMANDS[command].reads_log:
        return work(os.fspath(request.inputs[0]), request.options, request.progress)
    return work(command, request) if command in ESTIMATING else work(request)


def call(command: str, arguments: dict[str, Any]) -> Any:
    """Run a function of the library on its `locals()`. Errors name keywords in place of flags."""
    given, declared = dict(arguments), COMMANDS[command].declared
    unknown = given.pop("unknown")
    first = given.pop("log" if COMMANDS[command].reads_log else "out")
    inputs = list(first) if isinstance(first, list | tuple) else [first]
    try:
        request = Request(inputs, declared.of(given | unknown, command))
        return run(command, request, COMMANDS[command].library_function)
    except RanklensError as error:
        error.args = (with_keywords(str(error), declared.specs(), [inputs, given]),)
        raise

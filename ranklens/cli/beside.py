"""One small task in a fork. The engine's workers take too long to import for that."""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Answer = TypeVar("Answer")


def beside(task: Callable[[], Answer], meanwhile: Callable[[], object]) -> Answer:
    """Run the task in a fork, while this process does something else."""
    answers, asked = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(answers)
            with open(asked, "wb") as pipe:
                pickle.dump(_outcome(task), pipe)
        finally:
            os._exit(0)
    try:
        os.close(asked)
        with open(answers, "rb") as pipe:
            meanwhile()
            message = pipe.read()
    finally:
        with suppress(OSError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    outcome: Answer | Exception = pickle.loads(message) if message else OSError("A process died.")
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _outcome(task: Callable[[], Answer]) -> Answer | Exception:
    try:
        answer = task()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except Exception as error:
        return error
    return answer

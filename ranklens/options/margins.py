"""The loss that still passes: the values of `--margin` and `--guardrail`."""

import math
import re
from typing import NamedTuple

from ranklens.errors import RanklensError, quote
from ranklens.options.method import MethodOptions


class Margin(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0  # of the baseline's value

    @staticmethod
    def parse(text: str, option: str = "--margin") -> "Margin":
        relative = text.strip().endswith("%")
        try:
            size = float(text.strip().removesuffix("%"))
        except ValueError:
            size = math.nan
        if not 0 <= size < (100 if relative else math.inf):
            raise RanklensError(
                f"{option} {quote(text)} is neither a share below 100%, as in 1%, nor a number of "
                "0 or more."
            )
        return Margin(relative=size / 100) if relative else Margin(size)

    def __str__(self) -> str:
        return f"{self.relative * 100:g}%" if self.relative else f"{self.absolute:g}"


def guardrails_of(options: MethodOptions) -> dict[str, Margin]:
    """Each guardrail's margin. A colon that no number follows is part of the name."""
    guardrails = {}
    for given in options.guardrail:
        match = re.fullmatch(r"(.*):(\s*[-+.\d][-+.\de]*\s*%?)", given, re.DOTALL)
        name = (match[1] if match else given).strip()
        if not name or name in guardrails:
            raise RanklensError(f"--guardrail {quote(given)} needs a name that no other one has.")
        own = Margin.parse(match[2], "--guardrail") if match else Margin.parse(options.margin)
        guardrails[name] = own
    return guardrails

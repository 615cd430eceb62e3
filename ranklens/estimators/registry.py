"""The estimators by name. A new built-in one needs only its file named here."""

from importlib import import_module

from ranklens.errors import RanklensError, listing, quote
from ranklens.estimators.base import FOR_POLICIES, FOR_RANKINGS, Estimator

for _module in ("ips", "snips", "pooled", "probability"):
    import_module(f"ranklens.estimators.{_module}")

DEFAULTS = ("ips", "snips")


def estimator_named(name: str, probability: bool) -> Estimator:
    known = FOR_POLICIES if probability else FOR_RANKINGS
    if name.lower() in known:
        return known[name.lower()]
    if name.lower() in FOR_RANKINGS:
        raise RanklensError(
            f"--probability estimates reward per impression, so --estimator {name} does not apply."
        )
    raise RanklensError(f"--estimator takes one of {listing(known)}, not {quote(name)}.")


def describe(name: str, probability: bool) -> str:
    """A line that tells a reader of the results what the estimator is."""
    return f"{name}: {estimator_named(name, probability).caption or 'an estimator of your own.'}"

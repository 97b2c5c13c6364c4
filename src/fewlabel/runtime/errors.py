"""The errors that a user can cause, the package's logger, and helpers for writing messages."""

import logging
from collections.abc import Collection

log = logging.getLogger("fewlabel")


class InputError(ValueError):
    """Bad data, options or model. The message gives the place, the cause and the remedy."""


class TooBigError(InputError):
    """The job exceeds a stated limit or the available memory."""


class NothingFoundError(InputError):
    """The input is valid, but contains nothing to work on."""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}; use one of {', '.join(choices)}")


def quote(text: str, limit: int = 60) -> str:
    """Quote a user's text for a message, on one line and cut to `limit` characters."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 token" or "1,200 tokens"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""The errors a user can cause, and the log that carries notes and warnings."""

import logging
from collections.abc import Collection

log = logging.getLogger("fewlabel")


class InputError(ValueError):
    """Bad data, options or model. The message says where, what was found and what to do."""


class TooBigError(InputError):
    """The job is past a stated limit or this machine's memory."""


class NothingFoundError(InputError):
    """The input is sound, but holds nothing to work on."""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}; use one of {', '.join(choices)}")


def quote(text: str, limit: int = 60) -> str:
    """A user's text made fit for one line of a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""Checks and normalises the names of a project's entity types or classes."""

import unicodedata
from collections.abc import Collection

from fewlabel.rules.hits import type_named
from fewlabel.runtime.errors import InputError, TooBigError, quote

MAX_TYPES = 200
_MAX_NAME_LENGTH = 80


def type_name(name: str, known: Collection[str], classes: bool) -> str:
    """Return the known type that equals `name` apart from case, or else `name` normalised.

    Raise `InputError` if the name is not allowed, or if it would be one type too many.
    """
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    is_reserved = not classes and (name.lower() in ("o", "not") or "|" in name)
    if is_reserved or not 0 < len(name) <= _MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"{quote(name)} cannot name a type; use up to {_MAX_NAME_LENGTH} characters, with no "
            "|, and neither O nor not"
        )
    if classes:  # The classifier merges spellings such as `LOC` and `LOC,`, so merge them here.
        name = type_named(name, list(known))
    existing = next((each for each in known if each.casefold() == name.casefold()), None)
    if existing is None and len(known) >= MAX_TYPES:
        raise TooBigError(
            f"{quote(name)} would be type {MAX_TYPES + 1}; a project may have {MAX_TYPES}"
        )
    return existing or name

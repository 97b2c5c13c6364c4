"""Declaring an option once, as a dataclass field with its default, range and help.

A field annotated as `Annotated[int, Option(...)]` becomes a checked keyword of a Python function
and an option of the command line.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from fewlabel.runtime.errors import InputError, quote, require_choice


class Option(NamedTuple):
    """The help and range of an option. Its name, type and default come from its field."""

    help: str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    default_help: str | None = None  # What a default of None stands for.
    flags: tuple[str, ...] = ()  # By default, the field's name with hyphens.
    repeated: bool = False  # Whether the command line takes it several times.
    least: float = 0  # The smallest value that a number may have.
    infinite: bool = False  # Whether a number may be inf.


class Declared(NamedTuple):
    """An `Option` together with the name, type and default of its field."""

    name: str
    kind: type  # bool, int or float; anything else is a str on the command line.
    default: Any
    option: Option

    @property
    def flags(self) -> tuple[str, ...]:
        return self.option.flags or (flag_of(self.name),)

    @property
    def help(self) -> str:
        choices = self.option.choices
        return self.option.help + (f" One of {', '.join(choices)}." if choices else "")

    def require_valid(self, value: Any) -> None:
        """Raise an InputError if `value` is outside this option's range."""
        name, kind, default, option = self
        if value is None and default is None:
            return
        if option.choices:
            require_choice(name, value, option.choices)
        elif kind in (int, float) and not _is_in_range(value, kind, option):
            shown = quote(value) if isinstance(value, str) else value
            number = "whole number" if kind is int else "number"
            or_inf = ", or inf" if option.infinite else ""
            raise InputError(
                f"{name} is {shown}; give a {number} that is {option.least:g} or more{or_inf}"
            )


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.cache
def declared_options(cls: type) -> dict[str, Declared]:
    """Return the options among the fields of a dataclass, by name, inherited ones first."""
    # `field.type` would be a string where annotations are postponed with `from __future__`.
    hints, options = typing.get_type_hints(cls, include_extras=True), {}
    for field in dataclasses.fields(cls):
        if typing.get_origin(hints[field.name]) is typing.Annotated:
            hint, option = typing.get_args(hints[field.name])
            kinds = (kind for kind in (bool, int, float) if kind in (hint, *typing.get_args(hint)))
            options[field.name] = Declared(field.name, next(kinds, str), field.default, option)
    return options


def require_valid(options: Any) -> None:
    """Raise an InputError for the first option whose value is outside its range."""
    for name, declared in declared_options(options.__class__).items():
        declared.require_valid(getattr(options, name))


def _is_in_range(value: Any, kind: type, option: Option) -> bool:
    if not isinstance(value, numbers.Real) or not float(value) >= option.least:
        return False
    if math.isinf(value):
        return option.infinite
    return kind is float or float(value).is_integer()


def takes_fields_of[**Fields, Options, Result](
    cls: Callable[Fields, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Fields, Result]]:
    """Turn a function of one options object into a function of that object's fields.

    Type checkers and `inspect.signature` both see the fields as the function's parameters.
    """

    def decorate(function: Callable[[Options], Result]) -> Callable[Fields, Result]:
        @functools.wraps(function)
        def call(*args: Fields.args, **kwargs: Fields.kwargs) -> Result:
            return function(cls(*args, **kwargs))

        hints = typing.get_type_hints(cls)
        parameters = inspect.signature(cls).parameters.values()
        call.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [each.replace(annotation=hints[each.name]) for each in parameters]
        )
        return call

    return decorate

"""Gives a command its options from the declarations in `TrainOptions` and `ReadingOptions`.

An option that several commands take therefore has one name, default, range and help.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fewlabel.formats.reading import ReadingOptions
from fewlabel.runtime.options import Declared, declared_options
from fewlabel.training.options import TrainOptions

type Command = Callable[..., None]

_DECLARED = declared_options(TrainOptions)
TRAINING_OPTIONS = [name for name in _DECLARED if name not in declared_options(ReadingOptions)]


def reworded(name: str, **changes: Any) -> Declared:
    """Return a declared option with other help, for a command in which it has another use."""
    declared = _DECLARED[name]
    return declared._replace(option=declared.option._replace(**changes))


@functools.cache
def _parameter(declared: Declared) -> inspect.Parameter:
    option, text = declared.option, declared.help
    if option.repeated:
        text += " May be repeated."
    if option.default_help:
        text += f"  [default: {option.default_help}]"
    kind: Any = list[str] if option.repeated else declared.kind
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=declared.default,
        annotation=Annotated[
            kind | None if declared.default is None else kind,
            typer.Option(*declared.flags, metavar=option.metavar, help=text),
        ],
    )


def with_options(*wanted: str | Declared) -> Callable[[Command], Command]:
    """Add declared options to a command, and check their values before it runs.

    Each option reaches the command's keyword-only parameter of the same name, if there is one, and
    otherwise its `**` parameter.
    """
    options = [_DECLARED[each] if isinstance(each, str) else each for each in wanted]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def checked(*args: Any, **given: Any) -> None:
            for option in options:
                option.require_valid(given.setdefault(option.name, option.default))
            command(*args, **given)

        written = inspect.signature(command).parameters.values()
        parameters = [each for each in written if each.kind is each.POSITIONAL_OR_KEYWORD]
        parameters += map(_parameter, options)
        checked.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        checked.__annotations__ = {each.name: each.annotation for each in parameters}
        return checked

    return decorate

"""Making command-line options from the fields of an options class, so each is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fewlabel.runtime.options import Declared, declared_options


def typer_option(declared: Declared) -> Any:
    option, text = declared.option, declared.help
    text += " May be repeated." * option.repeated
    text += f" [default: {option.default_help}]" if option.default_help else ""
    return typer.Option(*declared.flags, metavar=option.metavar, help=text)


def _parameter(declared: Declared) -> inspect.Parameter:
    kind: Any = list[str] if declared.option.repeated else declared.kind
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=declared.default,
        annotation=Annotated[
            kind | None if declared.default is None else kind, typer_option(declared)
        ],
    )


def with_options_of[Command: Callable[..., None]](cls: type) -> Callable[[Command], Command]:
    """Give a command each option that `cls` declares. They arrive in its `**` parameter."""

    def decorate(command: Command) -> Command:
        *own, _rest = inspect.signature(command).parameters.values()
        parameters = [*own, *map(_parameter, declared_options(cls).values())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate

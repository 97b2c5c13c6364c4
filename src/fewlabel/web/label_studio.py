"""The part of Label Studio's ML backend protocol that asks for predictions.

Label Studio counts code points, with CR and LF as one each, so offsets need no conversion.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from msgspec import Struct

from fewlabel.runtime.errors import InputError, quote
from fewlabel.web.service_messages import Class, Entities, Entity

_UNNAMED = "$undefined$"  # The key of a task that came from a plain text file.


class Setup(Struct):
    schema: str | None = None


class Task(Struct):
    data: dict[str, Any]


class Predict(Struct):
    tasks: list[Task]
    label_config: str | None = None


class Predictions(Struct):
    results: list[dict[str, Any]]


class Target(NamedTuple):
    """The control and the text in a labelling config that the predictions are for."""

    from_name: str
    to_name: str
    key: str  # Where a task's data holds the text.
    labels: dict[str, str]  # Maps the model's types to their names in the config, if it has them.


def _option_names(control: ElementTree.Element, types: Sequence[str]) -> dict[str, str]:
    """Match the model's types to a control's options, ignoring case."""
    options = {
        name.strip().casefold(): option.get("alias") or option.get("value", "")
        for option in control.iter(control.tag[:-1])
        for name in (
            option.get("value", ""),
            option.get("alias", ""),
            *option.get("predicted_values", "").split(","),
        )
    }
    if control.get("value", "").startswith("$"):  # The options come from each task's data.
        return {kind: kind for kind in types}
    return {kind: options[kind.casefold()] for kind in types if kind.casefold() in options}


@functools.lru_cache(maxsize=16)
def find_target(config: str | None, tag: str, types: tuple[str, ...]) -> Target:
    """Find the `tag` control (Labels or Choices) that has the most of the model's types."""
    if not config:
        return Target("label", "text", "text", {kind: kind for kind in types})
    if "<!DOCTYPE" in config:
        raise InputError("the labelling config has a DOCTYPE; remove it")
    try:
        root = ElementTree.fromstring(config)
    except ElementTree.ParseError as error:
        raise InputError(f"the labelling config is not XML ({error})") from None
    texts = {each.get("name"): each for each in root.iter("Text")}
    targets = [
        Target(
            control.get("name", ""),
            name,
            texts[name].get("value", "").removeprefix("$"),
            _option_names(control, types),
        )
        for control in root.iter(tag)
        if (name := control.get("toName", "")) in texts
    ]
    target = max(targets, key=lambda each: len(each.labels), default=None)
    if target is None or not target.labels:
        raise InputError(
            f"the labelling config needs a <Text>, and <{tag}> for it with some of "
            f"{quote(', '.join(types), 200)}"
        )
    if texts[target.to_name].get("valueType", "").lower() == "url":
        raise InputError(
            "the <Text> is given by its URL, and this server fetches nothing; import the texts"
        )
    return target


def text_of(task: Task, number: int, key: str) -> str:
    """Return a task's text. `key` may be a dotted path into nested data."""
    value = task.data.get(key, task.data.get(_UNNAMED, task.data))
    if value is task.data:
        for step in key.split("."):
            value = value.get(step) if isinstance(value, dict) else None
    if not isinstance(value, str):
        raise InputError(f"task {number} has no text under {quote(key)}")
    return value


def _result(item: Entity | Class, target: Target) -> dict[str, Any]:
    kind = "choices" if isinstance(item, Class) else "labels"
    span = (
        {} if isinstance(item, Class) else {"start": item.start, "end": item.end, "text": item.text}
    )
    return {
        "from_name": target.from_name,
        "to_name": target.to_name,
        "type": kind,
        "score": item.score,
        "value": {**span, kind: [target.labels[item.label]]},
    }


def prediction(output: Entities | Class, target: Target, version: str) -> dict[str, Any]:
    """Return a task's prediction. It has its lowest span's score, so doubtful tasks sort first."""
    items: Sequence[Entity | Class] = [output] if isinstance(output, Class) else output.spans
    items = [item for item in items if item.label in target.labels]
    return {
        "result": [_result(item, target) for item in items],
        "score": min((item.score for item in items), default=1.0),
        "model_version": version,
    }

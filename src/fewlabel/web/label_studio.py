"""Label Studio's protocol for an ML backend, as far as predictions go.

Its editor counts code points, and each of CR and LF as one, so our offsets are its offsets.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from msgspec import Struct

from fewlabel.runtime.errors import InputError, quote
from fewlabel.web.messages import Class, Entities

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
    """Where in a project's labelling config our predictions belong."""

    from_name: str
    to_name: str
    key: str
    labels: dict[str, str]  # For each of the model's types that the project has, its name there.


def _named(control: ElementTree.Element, types: Sequence[str]) -> dict[str, str]:
    theirs = {
        name.strip().casefold(): option.get("alias") or option.get("value", "")
        for option in control.iter(control.tag[:-1])
        for name in (
            option.get("value", ""),
            option.get("alias", ""),
            *option.get("predicted_values", "").split(","),
        )
    }
    if control.get("value", "").startswith("$"):  # Each task lists its own.
        return {kind: kind for kind in types}
    return {kind: theirs[kind.casefold()] for kind in types if kind.casefold() in theirs}


@functools.lru_cache(maxsize=16)
def find_target(config: str | None, tag: str, types: tuple[str, ...]) -> Target:
    """`tag` is Labels or Choices. Of several, the one with most of the model's types is meant."""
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
            _named(control, types),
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
    found = task.data.get(key, task.data.get(_UNNAMED, task.data))
    for step in key.split(".") if found is task.data else ():
        found = found.get(step) if isinstance(found, dict) else None
    if not isinstance(found, str):
        raise InputError(f"task {number} has no text under {quote(key)}")
    return found


def prediction(found: Entities | Class, target: Target, version: str) -> dict[str, Any]:
    """Its score is that of its least sure part, so that sorting by score brings doubts first."""
    parts = [
        each
        for each in ([found] if isinstance(found, Class) else found.spans)
        if each.label in target.labels
    ]
    results = [
        {
            "from_name": target.from_name,
            "to_name": target.to_name,
            "type": "choices" if isinstance(each, Class) else "labels",
            "score": each.score,
            "value": {"choices": [target.labels[each.label]]}
            if isinstance(each, Class)
            else {
                "start": each.start,
                "end": each.end,
                "text": each.text,
                "labels": [target.labels[each.label]],
            },
        }
        for each in parts
    ]
    return {
        "result": results,
        "score": min((each.score for each in parts), default=1.0),
        "model_version": version,
    }

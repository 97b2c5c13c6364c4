"""Builds the JSON that the annotation page draws. The caller holds the session's lock."""

from typing import Any

type View = dict[str, Any]

"""The `modelfile` attribute of sklearn-crfsuite's `CRF`.

The model is kept in memory, so a temporary file is written only when its name is asked for.
"""

import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from fewlabel.compat.crfsuite_tagger import Tagger


class ModelFile:
    def __init__(self, tagger: Tagger | None, path: str | None, keep: bool) -> None:
        self._tagger, self._path, self._keep, self._temporary = tagger, path, keep, False

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelFile, (self._tagger, None if self._temporary else self._path, self._keep)

    @property
    def name(self) -> str | None:
        if self._path is None and self._tagger:
            handle, self._path = tempfile.mkstemp(".crfsuite", "model")
            self._temporary = True
            with os.fdopen(handle, "wb") as file:
                file.write(self._tagger.to_bytes())
            if not self._keep:
                weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        return self._path

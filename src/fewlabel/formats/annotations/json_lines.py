"""Reading and writing files of JSON records: JSON Lines, or one JSON array.

`records.py` converts between a record and a document.
"""

import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from fewlabel.formats.annotations.records import RecordReader, is_binary
from fewlabel.formats.interface import DocumentsOrErrors, InputFile
from fewlabel.formats.pieces import byte_lines
from fewlabel.formats.reading import Reading
from fewlabel.formats.source import first_line, gather, name_of, read_utf8
from fewlabel.runtime.errors import InputError
from fewlabel.runtime.files import PathLike
from fewlabel.text.documents import Document


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


_from_json = msgspec.json.Decoder().decode
_to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def _parse(text: bytes, name: str, start: int) -> Any:
    """Return the JSON value in `text`, which starts at line `start`, or else an `InputError`."""
    try:
        return _from_json(text)
    except ValueError, RecursionError:  # Python's own reader is slower, but forgives more.
        pass
    try:
        return json.loads(text.decode().rstrip(), strict=False)
    except json.JSONDecodeError as error:
        line, cause = start + error.lineno - 1, f"{error.msg}, at column {error.colno}"
    except RecursionError, ValueError:
        line, cause = start, "it is nested too deeply, or a number is too long"
    return InputError(f"{name}:{line}: this is not JSON ({cause}); write one object on each line")


def json_records(path: PathLike, reading: Reading) -> Iterator[tuple[int, Any]]:
    """Yield the line or array position of each record, with the record or an `InputError`."""
    name = name_of(path)
    lines = enumerate(byte_lines(read_utf8(path, reading.encoding), name), first_line(path))
    filled = ((k, line) for k, line in lines if line[:1] == b"{" or line.decode().strip())
    for number, line in itertools.islice(filled, 1):
        if line.lstrip().startswith(b"[") or line.strip() == b"{":
            rest = gather((text for _, text in lines), name)
            whole = _parse(line + rest, name, number)
            yield from enumerate(whole if isinstance(whole, list) else [whole], 1)
        else:
            yield number, _parse(line, name, number)
    for number, line in filled:
        yield number, _parse(line, name, number)


def read_json(file: InputFile) -> DocumentsOrErrors:
    """Yield a document for each record, or an error for a record that cannot be read."""
    reader, name = RecordReader(file.reading, file.repairs, file.annotations), name_of(file.path)
    binary: dict[str, Document] = {}  # Prodigy's yes-or-no answers, merged for each text.
    for row, record in json_records(file.path, file.reading):
        try:
            if isinstance(record, InputError):
                raise record
            document = reader.read(record, name, row, f"{os.path.basename(name)}:{row}")
        except InputError as error:
            yield error
        except AttributeError, KeyError, TypeError, ValueError:
            yield InputError(
                f"{name}:{row}: this record's annotations are in no known form; see "
                "docs/documents.md"
            )
        else:
            if not (is_binary(record) and document.unknown):
                yield document
                continue
            earlier = binary.get(document.text, replace(document, spans=[], rejected=[]))
            spans = sorted(
                {*(earlier.spans or ()), *(document.spans or ())}, key=lambda span: span[:3]
            )
            extra = {k: v for k, v in earlier.extra.items() if k not in ("_is_binary", "_view_id")}
            rejected = [*earlier.rejected, *document.rejected]
            binary[document.text] = replace(earlier, spans=spans, rejected=rejected, extra=extra)
    yield from binary.values()


def encoded(record: Any) -> bytes:
    """Return a record as one line of JSON in UTF-8, without a line end."""
    try:
        return msgspec.json.format(_to_json(record), indent=0)
    except UnicodeEncodeError:  # UTF-8 cannot hold a lone surrogate, but a JSON escape can.
        return json.dumps(record, ensure_ascii=False, default=_plain).encode(
            "utf-8", "backslashreplace"
        )


def encoded_lines(records: Iterable[Any]) -> bytes:
    return b"\n".join([*map(encoded, records), b""])


def write_lines(
    documents: Iterable[Document], as_record: Callable[[Document], dict[str, Any]]
) -> Iterator[bytes]:
    for document in documents:
        yield encoded(as_record(document)) + b"\n"


def write_array(
    documents: Iterable[Document], as_record: Callable[[Document], dict[str, Any]]
) -> Iterator[bytes]:
    yield b"["
    for k, document in enumerate(documents):
        yield (b",\n" if k else b"\n") + encoded(as_record(document))
    yield b"\n]\n"

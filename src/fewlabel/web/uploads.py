"""Unpacks the files that the annotation page uploads.

An upload is one line of JSON that lists each file's name and size, followed by the files' bytes.
"""

import re
from pathlib import Path

from fewlabel.web.annotation_messages import Name, Number
from fewlabel.web.app import parse


def unpack_upload(body: bytes, folder: str) -> list[Path]:
    """Write the uploaded files into `folder`, and return the paths to import."""
    listing, _, data = body.partition(b"\n")
    offset, paths = 0, []
    for k, (name, size) in enumerate(parse(listing, list[tuple[Name, Number]])):
        name = re.sub(r"[/\\\0]|^\.+$", "_", name)
        # brat's .txt and .ann must share a folder, so only a repeated name gets a subfolder.
        path = Path(folder, str(k) if Path(folder, name).exists() else "", name)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(data[offset : offset + size])
        offset += size
        paths.append(path)
    # Reading a .txt file reads its .ann file too.
    return [
        path for path in paths if not (path.suffix == ".ann" and path.with_suffix(".txt") in paths)
    ]

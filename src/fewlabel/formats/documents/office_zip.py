"""Opening a Word or Excel file, which is a zip of XML parts, and parsing those parts.

Sizes and nesting are limited, so that a small file cannot take all the memory.
"""

import contextlib
import io
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.parsers import expat

from fewlabel.formats.source import name_of, read_array
from fewlabel.runtime.errors import InputError, TooBigError
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.memory import describe_bytes

MAX_UNZIPPED_BYTES = 500_000_000
# Any file may unzip to FREE_BYTES. Past that, it may grow MAX_RATIO times; real files grow 5 to 50.
FREE_BYTES = 20_000_000
MAX_RATIO = 100
_MAX_DEPTH = 1000
_BLOCK_BYTES = 1 << 18
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # The first bytes of .doc, .xls and encrypted files.

type Attributes = dict[str, str]


class Link(NamedTuple):
    kind: str  # Such as "header" or "worksheet".
    part: str


def local_name(tag: str) -> str:
    return tag.rpartition(" ")[2]


class Package:
    """An open Word or Excel file. Damage raises ValueError, or an error of zipfile or expat."""

    def __init__(self, archive: zipfile.ZipFile, size: int, name: str) -> None:
        self.name, self._archive, self._size = name, archive, size
        self._parts = {
            each.filename.replace("\\", "/").lower(): each for each in archive.infolist()
        }
        self._zipped: dict[str, int] = {}
        self._unzipped = 0

    @property
    def allowance(self) -> int:
        """How many bytes the parts read so far may unzip to."""
        return max(FREE_BYTES, MAX_RATIO * min(self._size, sum(self._zipped.values())))

    def refuse(self, cause: str) -> TooBigError:
        return TooBigError(f"{self.name}: {cause}; split it, or save it as text or CSV")

    def _blocks(self, part: str) -> Iterator[bytes]:
        info = self._parts[part]
        self._zipped[part] = info.compress_size
        self._unzipped += info.file_size
        if self._unzipped > self.allowance:
            raise self.refuse(f"it unzips to over {MAX_RATIO} times its size")
        # With other compression methods, `zipfile` unzips everything before it checks the size.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("Office files are stored or deflated")
        with self._archive.open(info) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block

    def parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None],
        text: Callable[[str], None] | None = None,
    ) -> Iterator[None]:
        """Pass a part's XML to the handlers, pausing after each block. No tree is built.

        A tag is its namespace, a space and its name.
        """
        depth = 0

        def enter(tag: str, attributes: Attributes) -> None:
            nonlocal depth
            depth += 1
            if depth > _MAX_DEPTH:
                raise self.refuse(f"its XML is nested over {_MAX_DEPTH:,} deep")
            start(tag, attributes)

        def leave(tag: str) -> None:
            nonlocal depth
            depth -= 1
            end(tag)

        def refuse_entities(*_declaration: object) -> None:
            raise ValueError("Office files have no DOCTYPE")

        parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = enter, leave
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text, refuse_entities
        for block in self._blocks(part):
            parser.Parse(block)
            yield
        parser.Parse(b"", True)
        yield

    def elements(self, part: str, *names: str) -> list[tuple[str, Attributes]]:
        """Return the name and attributes of each element with one of these local names."""
        elements = []

        def start(tag: str, attributes: Attributes) -> None:
            if (name := local_name(tag)) in names:
                elements.append((name, {local_name(k): v for k, v in attributes.items()}))

        list(self.parse(part, start, lambda _tag: None))
        return elements

    def links(self, part: str = "") -> dict[str, Link]:
        """Return the parts that a part refers to, by id. The part "" is the package itself."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for _, link in self.elements(listing, "Relationship") if listing in self._parts else ():
            target = posixpath.normpath(posixpath.join("/", folder, link["Target"]))[1:].lower()
            if link.get("TargetMode") != "External":
                target = target if target in self._parts else unquote(target)
                links[link["Id"]] = Link(posixpath.basename(link["Type"]), target)
        return links

    def main_part(self) -> str:
        (part,) = (link.part for link in self.links().values() if link.kind == "officeDocument")
        return part


@contextlib.contextmanager
def reporting_damage(name: str, program: str) -> Iterator[None]:
    """Turn any error from reading a damaged Word or Excel file into an `InputError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # zipfile and expat do not document all that they raise.
        raise InputError(
            f"{name}: cannot read this as a file of {program}'s ({type(error).__name__}); open it "
            "and save it again"
        ) from None


@contextlib.contextmanager
def open_package(path: PathLike, program: str) -> Iterator[Package]:
    """Open a Word or Excel file. `program` is which of the two, for messages."""
    name, data = name_of(path), io.BytesIO(read_array(path).tobytes())
    if data.getvalue().startswith(_OLD_OFFICE):
        raise InputError(
            f"{name}: this file has a password or is in {program}'s old format; open it and save "
            "it in the current one, with no password"
        )
    with data, reporting_damage(name, program), zipfile.ZipFile(data) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_UNZIPPED_BYTES:
            most = describe_bytes(MAX_UNZIPPED_BYTES)
            raise TooBigError(f"{name}: it unzips to over {most}; split it")
        yield Package(archive, len(data.getvalue()), name)

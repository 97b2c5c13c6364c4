"""Options that several commands share, so that each has one name and one meaning."""

from typing import Annotated

from typer import Argument, Option

from fewlabel.runtime.errors import InputError

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu or cuda.")]
Threads = Annotated[int, Option(metavar="N", help="Threads to use; 0 for all cores.")]
Format = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, columns, tabs, spaces, csv, conllu, crfpp, crfsuite, mallet, jsonl or brat.",
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of files with no BOM, if it is not UTF-8.")
]
LabelColumn = Annotated[
    str | None,
    Option(metavar="N", help="From 0, or a CoNLL-U name such as xpos. [default: the last; upos]"),
]
SchemeName = Annotated[
    str, Option(metavar="NAME", help="auto, iob1, iob2, bioes, bilou, bmes or plain.")
]
Partial = Annotated[
    bool, Option("--partial", help="Read ? and A|B as partial labels under plain tags too.")
]
Mode = Annotated[
    str, Option(metavar="NAME", help="conlleval, or strict to count only legally spelled spans.")
]
TextColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column or key that holds each document's text.")
]
Offsets = Annotated[
    str,
    Option(metavar="UNIT", help="What offsets count: auto, codepoints, utf16, lf or graphemes."),
]
LabelMap = Annotated[str | None, Option(metavar="FILE", help="JSON names for numbered labels.")]
Split = Annotated[
    str | None,
    Option(metavar="UNIT", help="Cut raw text into sentences, lines, paragraphs or documents."),
]
To = Annotated[
    str,
    Option(
        metavar="NAME",
        help="jsonl, csv, xlsx, html, terminal, columns, doccano, prodigy, label-studio or brat.",
    ),
]
Per = Annotated[str, Option(metavar="UNIT", help="In a table, a row per entity or per document.")]
Rules = Annotated[
    list[str] | None,
    Option(
        "--rules",
        metavar="FILE|NAME",
        help="A rules file, or a pack such as vi-legal; may be repeated.",
    ),
]
Unlabelled = Annotated[
    list[str] | None,
    Option("--unlabelled", metavar="PATH", help="Raw text to learn from too; may be repeated."),
]
Encoder = Annotated[
    str | None, Option(metavar="NAME|DIR", help="Add a frozen transformer's features.")
]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="See `fewlabel presets`. [default: by the data]")
]
NewModel = Annotated[str, Option("-o", "--output", metavar="MODEL", help="The model to write.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="For whatever is drawn at random.")]
Context = Annotated[
    int, Option(metavar="N", min=0, help="Tokens shown on each side of a question.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on a Dask cluster; local:N starts N workers here."),
]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any that is free.")]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Listen here, and not on this computer alone.")
]


def refuse_given(reason: str, **given: object) -> None:
    """Refuse the first of these options that is set, since it would do nothing."""
    for name, is_set in given.items():
        if is_set:
            raise InputError(f"--{name.replace('_', '-')} does nothing {reason}; leave it out")


def names_in(listed: str) -> list[str]:
    return [name.strip() for name in listed.replace("，", ",").split(",") if name.strip()]

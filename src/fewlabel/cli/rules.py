"""`fewlabel rules check`, `suggest` and `pack`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, printable
from fewlabel.runtime.errors import count
lazy from fewlabel.crf.model import load_tagger
lazy from fewlabel.formats.reading import Reading
lazy from fewlabel.formats.reading_options import require_options_apply
lazy from fewlabel.rules.files import pack_names, pack_text

app = Typer(
    help="Check and suggest rules, or print a bundled pack.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_Model = Annotated[str | None, Option("--model", metavar="MODEL", help="A trained model.")]


@app.command()
def check(
    rules: Annotated[
        str, Argument(metavar="RULES", help="A file or a pack, or several with commas.")
    ],
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Text to try them on.")],
    model: _Model = None,
    examples: Annotated[int, Option(metavar="N", min=0, help="Hits to show for each rule.")] = 3,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    as_json: options.Json = False,
) -> None:
    """Show each rule's hits in context, and its target beside what a model does."""

    require_options_apply(paths, Reading(format, text_column=text_column))
    loaded = load_tagger(model) if model else None
    found = fewlabel.check_rules(
        rules,
        list(map(Path, paths)),
        loaded,
        examples,
        format=format,
        encoding=encoding,
        text_column=text_column,
    )
    if as_json:
        print_json(found)
        return
    for each in found:
        low, high = each["target"]
        target = (
            f"{low:.0%}"
            if low == high
            else f"at least {low:.0%}"
            if high == 1
            else f"{low:.0%} to {high:.0%}"
        )
        hits = (
            f"{count(each['hits'], 'hit')}; target {target}" if each["hits"] else "matches nothing"
        )
        print(printable(f"{each['place']}  {each['rule']}"))
        print(f"  {hits}" + (f"; the model gives {each['model']:.0%}" if "model" in each else ""))
        for example in each["examples"]:
            print(f"    {printable(example)}")


@app.command()
def suggest(
    data: Annotated[list[str] | None, Argument(metavar="[DATA]...", help="Labelled files.")] = None,
    unlabelled: Annotated[
        list[str] | None, Option("--unlabelled", metavar="PATH", help="Raw text.")
    ] = None,
    model: _Model = None,
    number: Annotated[
        int, Option("-n", "--count", metavar="N", min=1, help="Of each type or kind.")
    ] = 10,
    seed: options.Seed = 0,
    format: options.Format = "auto",
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
) -> None:
    """Print candidates as a rules file. Those that need your decision are commented out."""

    if paths := [*(data or []), *(unlabelled or [])]:
        require_options_apply(paths, Reading(format, text_column=text_column))
    loaded = load_tagger(model) if model else None
    raw = list(map(Path, unlabelled)) if unlabelled else None
    for each in fewlabel.suggest_rules(
        data, raw, loaded, number, seed, format=format, encoding=encoding, text_column=text_column
    ):
        print(f"# {each.reason}\n{'' if each.decided else '# '}{printable(each.rule)}\n")


@app.command()
def pack(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the bundled packs, or print one to edit."""

    print(pack_text(name).rstrip() if name else "\n".join(pack_names()))

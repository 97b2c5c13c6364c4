"""The `fewlabel rules` commands: check rules on a text, suggest some, or print a bundled set."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import fewlabel
from fewlabel.cli import options
from fewlabel.cli.display import print_json, printable
from fewlabel.cli.generated import reworded, with_options
from fewlabel.formats.reading import Reading
from fewlabel.runtime.errors import count
lazy from fewlabel.crf.model import load_tagger
lazy from fewlabel.formats.reading_options import require_options_apply
lazy from fewlabel.rules.files import pack_names, pack_text

app = Typer(
    help="Try out rules, suggest more, or print a bundled pack.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_READING = (options.format_option("labelled"), "encoding", "text_column")


def _describe_target(low: float, high: float) -> str:
    if low == high:
        return f"{low:.0%}"
    return f"at least {low:.0%}" if high == 1 else f"{low:.0%} to {high:.0%}"


@app.command()
@with_options(*_READING)
def check(
    rules: Annotated[
        str,
        Argument(
            metavar="RULES", help="A rules file or the name of a pack; separate several by commas."
        ),
    ],
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Files or folders of text to try the rules on.")
    ],
    model: Annotated[
        str | None,
        Option(
            "--model", metavar="MODEL", help="Also show how often this model agrees with each rule."
        ),
    ] = None,
    examples: Annotated[
        int, Option(metavar="N", min=0, help="The number of matches to show for each rule.")
    ] = 3,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """Show how often each rule matches some text, with examples."""
    require_options_apply(paths, Reading(**reading))
    tagger = load_tagger(model) if model else None
    results = fewlabel.check_rules(rules, list(map(Path, paths)), tagger, examples, **reading)
    if as_json:
        print_json(results)
        return
    for result in results:
        summary = "matches nothing"
        if result["hits"]:
            summary = (
                f"{count(result['hits'], 'hit')}; target {_describe_target(*result['target'])}"
            )
        if "model" in result:
            summary += f"; the model gives {result['model']:.0%}"
        print(printable(f"{result['place']}  {result['rule']}"))
        print(f"  {summary}")
        for example in result["examples"]:
            print(f"    {printable(example)}")


@app.command()
@with_options(
    reworded("unlabelled", help="A file or folder of raw text to suggest rules from."),
    "seed",
    *_READING,
)
def suggest(
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA", help="Labelled files to suggest rules from."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="Suggest rules for the words that this model is least certain about.",
        ),
    ] = None,
    number: Annotated[
        int,
        Option(
            "-n",
            "--count",
            metavar="N",
            min=1,
            help="The number of suggestions for each entity type, or for each source of them.",
        ),
    ] = 10,
    *,
    unlabelled: list[str] | None,
    seed: int,
    **reading: Any,
) -> None:
    """Suggest rules from labelled data or raw text.

    The output is a rules file. A rule whose type you must choose is commented out.
    """
    if paths := [*(data or []), *(unlabelled or [])]:
        require_options_apply(paths, Reading(**reading))
    tagger = load_tagger(model) if model else None
    raw = list(map(Path, unlabelled)) if unlabelled else None
    for each in fewlabel.suggest_rules(data, raw, tagger, number, seed, **reading):
        print(f"# {each.reason}\n{'' if each.decided else '# '}{printable(each.rule)}\n")


@app.command()
def pack(
    name: Annotated[str | None, Argument(metavar="NAME", help="The pack to print.")] = None,
) -> None:
    """List the bundled rule packs, or print one so that you can edit it."""
    print(pack_text(name).rstrip() if name else "\n".join(pack_names()))

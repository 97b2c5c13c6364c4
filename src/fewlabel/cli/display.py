"""Prints the results of commands on standard output, as tables or as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any
lazy import json

lazy from rich.cells import cell_len

lazy from fewlabel.text.scoring import Scores, Tally


def print_json(result: Any) -> None:
    print(json.dumps(result, ensure_ascii=False, indent=2))


def printable(text: str) -> str:
    """Return `text` with its control characters escaped, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> None:
    """Print a table whose first `texts` columns are left-aligned, and the rest right-aligned."""
    lines = [[printable(str(cell)) for cell in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines if any(heads) else lines[1:]:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (
            c + gap if k < texts else gap + c
            for k, (c, gap) in enumerate(zip(line, gaps, strict=True))
        )
        print("  ".join(cells).rstrip())


def score_row(name: str, tally: Tally) -> list[object]:
    shares = (f"{100 * share:.2f}" for share in (tally.precision, tally.recall, tally.f1))
    return [name, *shares, f"{tally.gold:,}", f"{tally.predicted:,}"]


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print_json(scores.as_dict())
        return
    rows = [score_row(*each) for each in (*scores.types.items(), ("all", scores))]
    print_table(["type", "precision", "recall", "F1", "gold", "predicted"], rows)
    print(
        f"\nToken accuracy {100 * scores.accuracy:.2f}% of {scores.tokens:,}. "
        f"Scheme {scores.scheme}, {scores.mode} mode."
    )
    if scores.confusions:
        print("\nCommonest confusions")
        rows = [[each.gold, each.predicted, f"{each.tokens:,}"] for each in scores.confusions]
        print_table(["gold", "predicted", "tokens"], rows, texts=2)

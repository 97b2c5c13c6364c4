"""`fewlabel demo`"""

from importlib import resources

import fewlabel
from fewlabel.cli.display import print_table
from fewlabel.cli.train import describe


def demo() -> None:
    """Train on a bundled sample, and tag sentences that it has not seen."""
    folder = resources.files("fewlabel") / "demo"
    with resources.as_file(folder / "train.tsv") as data:
        model = fewlabel.train(data)
    print(describe(model.report))
    unseen = (folder / "unseen.txt").read_text(encoding="utf-8").splitlines()
    sentences = [line.split() for line in unseen]
    for tokens, spans in zip(sentences, model.spans(sentences), strict=True):
        print("\n" + " ".join(tokens))
        rows = [
            [f"  {span.label}", " ".join(tokens[span.start : span.end]), f"{span.score:.0%}"]
            for span in spans
        ]
        print_table(["", "", ""], rows, texts=2)
    print("\nNext, with your own columns: fewlabel train train.tsv -o my.model")

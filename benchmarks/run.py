"""Run fewlabel beside its peers and print Markdown tables. See docs/benchmarks.md."""

import argparse
import tempfile

import classes
import cluster
import documents
import dropins
import engine
import few_labels
import interfaces
import questions
import servers
from harness import Corpora

SECTIONS = {
    section.__name__: section
    for section in (
        engine.training,
        engine.variants,
        engine.tagging,
        engine.scaling,
        engine.startup,
        engine.accuracy,
        dropins.crfpp,
        dropins.estimator,
        documents.extraction,
        documents.forms,
        few_labels.curves,
        few_labels.raw_text,
        few_labels.mallet,
        few_labels.encoder,
        questions.questions,
        questions.protocol,
        servers.page,
        classes.classes,
        classes.class_encoder,
        classes.class_speed,
        classes.votes,
        servers.service,
        cluster.cluster,
        cluster.cluster_training,
        interfaces.commands,
        interfaces.calls,
        interfaces.requests,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of corpora")
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"any of {', '.join(SECTIONS)}; by default all but the encoders'",
    )
    parser.add_argument(
        "--patience", type=float, default=30, help="stop a peer at this many times our own time"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sections or [name for name in SECTIONS if "encoder" not in name]:
            SECTIONS[name](Corpora(options.data, scratch), options.patience)

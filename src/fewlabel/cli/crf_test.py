"""The `crf_test` program, a drop-in replacement for CRF++'s tagger of that name."""

import sys

from fewlabel.cli import process
from fewlabel.compat.crfpp_options import tag_options
from fewlabel.runtime.files import require_distinct, write_all
from fewlabel.runtime.inputs import protecting_inputs
lazy from fewlabel.compat.crfpp_tagging import READING, grid_tagger, open_model, scaled
lazy from fewlabel.crf.tagging import tag_files
lazy from fewlabel.formats.own_outputs import marking_output

_FAILURE = 255


@protecting_inputs()
def _test() -> None:
    try:
        options = tag_options(sys.argv[1:])
    except SystemExit:  # CRF++ exits with a failure status after --help and --version.
        sys.exit(_FAILURE)

    files = options.files or ["-"]
    require_distinct(options.output, options.model, *files)
    model = scaled(open_model(options.model, options.device), options.cost_factor)
    tagger = grid_tagger(model, options.verbose, options.nbest)
    with marking_output(options.output):
        write_all(tag_files(tagger, files, READING, None), options.output)


def main() -> None:
    process.run(_test, _FAILURE)

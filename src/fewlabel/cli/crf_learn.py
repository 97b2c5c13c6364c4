"""The `crf_learn` program, a drop-in replacement for CRF++'s trainer of that name."""

import sys

from fewlabel.cli import process
from fewlabel.cli.watching import gentle_interrupt
from fewlabel.compat.crfpp_options import BANNER, learn_options
from fewlabel.runtime.files import require_distinct, require_writable
from fewlabel.runtime.inputs import protecting_inputs
lazy from fewlabel.compat.crfpp_learning import convert, learn


@protecting_inputs()
def _learn() -> None:
    options = learn_options(sys.argv[1:])
    *inputs, model = options.files
    for output in (model, f"{model}.txt")[: 1 + options.textmodel]:
        require_writable(output)
        require_distinct(output, *inputs)

    if options.convert:
        convert(*options.files)
        return
    print(BANNER, flush=True)
    with gentle_interrupt() as was_pressed:
        learn(options, lambda text: print(text, end="", flush=True), was_pressed)


def main() -> None:
    process.run(_learn, failure=255)

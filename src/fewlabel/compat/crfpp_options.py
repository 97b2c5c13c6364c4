"""Parsing the command lines of crf_learn and crf_test. CRFPP's classes take crf_test's too."""

import argparse
import math
from typing import NoReturn

from fewlabel.runtime.errors import InputError

VERSION = "0.59"
BANNER = "CRF++ interface of fewlabel\nCopyright (C) The fewlabel authors, MIT licence\n"
ALGORITHMS = ("CRF", "CRF-L2", "CRF-L1", "MIRA")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def positive_number(text: str) -> float:
    if not 1e-30 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def whole_number(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _parser(program: str, usage: str, *version_flags: str) -> _Parser:
    parser = _Parser(program, usage, allow_abbrev=False)
    parser.add_argument("files", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument(*version_flags, action="version", version=f"CRF++ of {VERSION}")
    parser.add_argument("--device", default="cpu", help="cpu or cuda (default cpu)")
    return parser


def learn_options(arguments: list[str]) -> argparse.Namespace:
    usage = "crf_learn [options] TEMPLATE TRAIN MODEL\n       crf_learn -C TEXT_MODEL BINARY_MODEL"
    parser = _parser("crf_learn", usage, "-v", "--version")
    for short, name, kind, default, description in (
        ("-f", "--freq", whole_number, 1, "drop features seen fewer than N times"),
        ("-m", "--maxiter", whole_number, 100_000, "stop after this many passes"),
        ("-c", "--cost", positive_number, 1.0, "higher values fit the training data closely"),
        ("-e", "--eta", positive_number, 1e-4, "stop at this relative distance from the optimum"),
        ("-p", "--thread", whole_number, 0, "threads to use; 0 for all cores"),
        (
            "-H",
            "--shrinking-size",
            whole_number,
            20,
            "MIRA skips a sentence that was right N times",
        ),
    ):
        help_text = f"{description} (default {default})"
        parser.add_argument(short, name, type=kind, default=default, metavar="N", help=help_text)
    parser.add_argument("-a", "--algorithm", type=str.upper, choices=ALGORITHMS, default="CRF")
    parser.add_argument("-t", "--textmodel", action="store_true", help="write MODEL.txt too")
    parser.add_argument(
        "-C", "--convert", action="store_true", help="convert a text model to binary"
    )
    options = parser.parse_intermixed_args(arguments)
    if len(options.files) != (2 if options.convert else 3):
        wanted = "TEXT_MODEL and BINARY_MODEL" if options.convert else "TEMPLATE, TRAIN and MODEL"
        parser.error(f"found {len(options.files)} file names; give {wanted}")
    if not options.shrinking_size:
        parser.error("-H must be at least 1")
    return options


def tag_options(arguments: list[str]) -> argparse.Namespace:
    parser = _parser("crf_test", "crf_test -m MODEL [options] [FILE ...]", "--version")
    parser.add_argument("-m", "--model", required=True)
    parser.add_argument(
        "-n", "--nbest", type=whole_number, default=0, metavar="N", help="print the N best paths"
    )
    parser.add_argument(
        "-v",
        "--verbose",
        type=whole_number,
        default=0,
        metavar="N",
        help="1 adds probabilities, and 2 adds every label's marginal",
    )
    parser.add_argument(
        "-c",
        "--cost-factor",
        type=positive_number,
        default=1.0,
        metavar="X",
        help="multiply all scores by X",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not standard output")
    return parser.parse_intermixed_args(arguments)

"""The parameters of each of CRFsuite's training algorithms, with their defaults and checks."""

import math
from typing import Any, NamedTuple

from fewlabel.runtime.errors import InputError


class Setting(NamedTuple):
    default: Any
    help: str


_UNUSED = "Accepted for compatibility. This optimiser does not use it."
_PASSES = "The maximum number of passes over the data."
_DELTA = "How near the optimum to stop, as a share of the objective."
_COMMON = {
    "feature.minfreq": Setting(0.0, "Drop features whose values sum to less than this."),
    "feature.possible_states": Setting(False, "Pair each attribute with every label."),
    "feature.possible_transitions": Setting(False, "Give every pair of labels a weight."),
}
_L2 = {"c2": Setting(1.0, "The coefficient of the L2 penalty."), "period": Setting(10, _UNUSED)}
_ONLINE = {
    "max_iterations": Setting(100, _PASSES),
    "epsilon": Setting(0.0, "Stop when the mean loss of a sequence falls to this."),
}
SETTINGS: dict[str, dict[str, Setting]] = {
    "lbfgs": {
        **_COMMON,
        "c1": Setting(0.0, "The coefficient of the L1 penalty."),
        **_L2,
        "max_iterations": Setting(2147483647, _PASSES),
        "delta": Setting(1e-5, _DELTA),
        "num_memories": Setting(6, _UNUSED),
        "epsilon": Setting(1e-5, _UNUSED),
        "linesearch": Setting("MoreThuente", _UNUSED),
        "max_linesearch": Setting(20, _UNUSED),
    },
    "l2sgd": {
        **_COMMON,
        **_L2,
        "max_iterations": Setting(1000, _PASSES),
        "delta": Setting(1e-6, _DELTA),
        "calibration.eta": Setting(0.1, _UNUSED),
        "calibration.rate": Setting(2.0, _UNUSED),
        "calibration.samples": Setting(1000, _UNUSED),
        "calibration.candidates": Setting(10, _UNUSED),
        "calibration.max_trials": Setting(20, _UNUSED),
    },
    "ap": {**_COMMON, **_ONLINE},
    "pa": {
        **_COMMON,
        "type": Setting(1, "0 for no slack, 1 for linear slack, 2 for quadratic slack."),
        "c": Setting(1.0, "How aggressive a step may be."),
        "error_sensitive": Setting(True, "Ask for a margin that grows with the errors."),
        "averaging": Setting(True, "Average the weights over all steps."),
        **_ONLINE,
    },
    "arow": {
        **_COMMON,
        "variance": Setting(1.0, "The initial variance of each weight."),
        "gamma": Setting(1.0, "The trade-off between the loss and the change in the weights."),
        **_ONLINE,
    },
}
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_POSITIVE = ("c", "variance", "gamma")


def algorithm_named(name: str) -> str:
    algorithm = _ALIASES.get(str(name).lower(), str(name).lower())
    if algorithm not in SETTINGS:
        raise InputError(f"the algorithm is {name!r}; use one of {', '.join(SETTINGS)}")
    return algorithm


def setting_named(algorithm: str, name: str) -> Setting:
    if name not in SETTINGS[algorithm]:
        raise InputError(
            f"{algorithm} has no parameter {name!r}; it has {', '.join(SETTINGS[algorithm])}"
        )
    return SETTINGS[algorithm][name]


def checked_value(algorithm: str, name: str, value: Any) -> Any:
    """Return the value in the parameter's own type. CRFsuite takes numbers as strings too."""
    kind = type(setting_named(algorithm, name).default)
    if kind is str:
        return str(value)
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    is_valid = number > 0 if name in _POSITIVE else number >= 0 or name == "feature.minfreq"
    if not (is_valid and math.isfinite(number)):
        bound = "above 0" if name in _POSITIVE else "of at least 0"
        raise InputError(f"{name} is {value!r}; give a number {bound}")
    return kind(number)

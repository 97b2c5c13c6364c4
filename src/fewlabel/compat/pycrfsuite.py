"""A drop-in replacement for python-crfsuite: `from fewlabel.compat import pycrfsuite`."""

from fewlabel.compat.crfsuite_items import ItemSequence
from fewlabel.compat.crfsuite_tagger import Tagger
from fewlabel.compat.crfsuite_trainer import BaseTrainer, Trainer

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "ItemSequence", "Tagger", "Trainer"]

CRFSUITE_VERSION = "0.12.2"  # The release whose files and behaviour these classes follow.

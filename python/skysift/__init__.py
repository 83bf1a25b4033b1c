"""Signal-preserving CMB component separation. docs/python.md is the manual."""

from skysift import _core, files
from skysift._core import InputError, format_scores, set_quiet, set_threads
from skysift.foregrounds import Foregrounds, gnilc
from skysift.methods import clean, evaluate, ilc, injection_test, train
from skysift.patches import Patch, PatchSet, simulate
from skysift.power import spectra
from skysift.results import Estimate, Model, Weights
from skysift.sky import Channel, Sky

__version__ = _core.version()
__all__ = [
    "Channel",
    "Estimate",
    "Foregrounds",
    "InputError",
    "Model",
    "Patch",
    "PatchSet",
    "Sky",
    "Weights",
    "clean",
    "evaluate",
    "files",
    "format_scores",
    "gnilc",
    "ilc",
    "injection_test",
    "set_quiet",
    "set_threads",
    "simulate",
    "spectra",
    "train",
]

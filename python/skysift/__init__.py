"""Signal-preserving CMB component separation. docs/python.md is the manual."""

from skysift import _core, files
from skysift._core import InputError, format_scores, set_quiet, set_threads
from skysift.foregrounds import Foregrounds, gnilc
from skysift.methods import clean, evaluate, ilc, injection_test, scan, train
from skysift.patches import Patch, PatchSet, simulate
from skysift.power import spectra
from skysift.results import Estimate, Model, Weights
from skysift.simulations import Ensemble, ensemble
from skysift.sky import Channel, Sky
from skysift.stacks import Stack, Stacks, stack

__version__ = _core.version()
__all__ = [
    "Channel",
    "Ensemble",
    "Estimate",
    "Foregrounds",
    "InputError",
    "Model",
    "Patch",
    "PatchSet",
    "Sky",
    "Stack",
    "Stacks",
    "Weights",
    "clean",
    "ensemble",
    "evaluate",
    "files",
    "format_scores",
    "gnilc",
    "ilc",
    "injection_test",
    "scan",
    "set_quiet",
    "set_threads",
    "simulate",
    "spectra",
    "stack",
    "train",
]

"""The commands, from files to files. Keyword arguments are their options."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Unpack

from numpy.typing import ArrayLike

from skysift import _core
from skysift.arguments import flag
from skysift.geometry import File, Json
from skysift.options import (
    EnsembleOptions,
    GnilcOptions,
    IlcOptions,
    TrainOptions,
    as_json,
    scan_options,
    split_training,
)
from skysift.simulations import Ensemble

__all__ = [
    "clean",
    "ensemble",
    "evaluate",
    "gnilc",
    "ilc",
    "info",
    "init",
    "report",
    "scan",
    "simulate",
    "train",
]


def listed(inputs: File | Sequence[File]) -> list[File]:
    return [inputs] if isinstance(inputs, str | PathLike) else list(inputs)


def init(maps: File | Sequence[File], output: File) -> None:
    """Writes a sky's TOML from the headers and names of its FITS files."""
    _core.init_files(listed(maps), output)


def simulate(toml: File, output: File) -> None:
    """Writes a patch set, or a folder that holds a whole sky."""
    _core.simulate_files(toml, output)


def ilc(
    inputs: File | Sequence[File],
    output: File | None = None,
    *,
    save_weights: File | None = None,
    weights: File | None = None,
    alm: File | None = None,
    covariance_from: File | None = None,
    prior: File | None = None,
    **options: Unpack[IlcOptions],
) -> None:
    """Separates patch sets, skies or pyilc configurations; only the last need no `output`."""
    files = _core.MapFiles(listed(inputs), output, save_weights, weights, alm)
    _core.ilc_files(files, as_json(options, IlcOptions), covariance_from, prior)


def scan(
    sky: File,
    output: File,
    vary: Mapping[str, ArrayLike],
    *,
    save_weights: bool = False,
    **options: Unpack[IlcOptions],
) -> None:
    """Writes a folder with a map for each combination of the values in `vary`."""
    _core.scan_files(sky, output, *scan_options(options, vary), flag("save_weights", save_weights))


def ensemble(
    sky: File,
    output: File,
    *,
    weights: File,
    count: int,
    model: File | None = None,
    foregrounds: File = "matched",
    **options: Unpack[EnsembleOptions],
) -> Ensemble:
    """Keeps each simulation's bandpowers in a folder, from which the same call resumes."""
    from skysift.simulations.folder import run_in_folder

    result = run_in_folder((sky, weights, model), output, count, foregrounds, options)
    if result is None:
        raise RuntimeError(f"{output}: another run is writing to it with other settings")
    return result


def gnilc(
    sky: File, output: File, *, nuisance: File | None = None, **options: Unpack[GnilcOptions]
) -> None:
    """Writes a folder with the foregrounds of each channel, and the numbers of components."""
    _core.gnilc_files(sky, output, as_json(options, GnilcOptions), nuisance)


def train(source: File, output: File, **options: Unpack[TrainOptions]) -> None:
    """Writes a model. It keeps a checkpoint beside it, from which the same call resumes."""
    _core.train_files(source, output, *split_training(options))


def clean(
    inputs: File | Sequence[File],
    output: File,
    *,
    model: File,
    save_weights: File | None = None,
    weights: File | None = None,
    alm: File | None = None,
    linearize_at: File | None = None,
    device: str = "auto",
) -> None:
    """Cleans patch sets or skies with a model."""
    files = _core.MapFiles(listed(inputs), output, save_weights, weights, alm)
    _core.clean_files(files, model, device, linearize_at)


def evaluate(
    output: File, truth: File, mask: File | None = None, mask_column: str | int | None = None
) -> Json:
    """Scores an output against a patch set's truth, or against a true map."""
    column = None if mask_column is None else str(mask_column)
    return _core.evaluate_files(output, truth, mask, column)


def report(output: File, page: File, truth: File | None = None, png: File | None = None) -> None:
    """Draws an output of `ilc` or `clean` as one HTML page."""
    from skysift.report import write_report

    write_report(output, page, truth, png)


def info(path: File, response: Sequence[str] = ()) -> Json:
    """Describes any file that skysift reads or writes."""
    return _core.describe_file(path, response)

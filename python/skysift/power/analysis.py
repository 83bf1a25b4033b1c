"""`skysift spectra`, from its arguments to its result."""

import tempfile
from itertools import combinations_with_replacement
from os import PathLike
from typing import Any

import numpy as np

from skysift import _core
from skysift._core import UNSEEN_BELOW, InputError
from skysift.arguments import naming
from skysift.geometry import File, Json
from skysift.power.bandpowers import Spectra
from skysift.power.covariance import positive
from skysift.power.layout import Bins, choose_bins, side_of, tapered
from skysift.power.measure import Coupling, Measurement, coupling_of, measure
from skysift.power.pixels import ARCMIN, Array
from skysift.power.sources import Source, read_source, require_same_pixels
from skysift.power.tensor import fit_r, read_tensor
from skysift.results import Estimate


def source_of(given: Any, name: str) -> Source:
    """From a file, or from an estimate by way of the file that it would write."""
    if not isinstance(given, Estimate):
        return read_source(given)
    with tempfile.TemporaryDirectory() as folder:
        given.save(f"{folder}/out.fits")
        return read_source(f"{folder}/out.fits", name)


def beside(ours: Source, output: Any, given: Any, name: str) -> Source:
    """A second map: a file, an estimate, or an array in the form of the first one's `map`."""
    if not isinstance(given, np.ndarray):
        theirs = source_of(given, name)
        require_same_pixels(ours, theirs)
        return theirs
    values = np.full(ours.pixels.shape, np.nan, np.float32)
    with naming(name):
        if isinstance(output, Estimate):
            where = slice(None) if output.pixels is None else output.pixels
            values.reshape(-1)[where] = output._geometry.flatten(given)
        elif given.shape != values.shape:
            raise InputError(f"expected a map of shape {values.shape}, not {given.shape}")
        else:
            values[:] = np.where(np.ma.getmaskarray(given) | (given < UNSEEN_BELOW), np.nan, given)
    return Source(name, ours.pixels, "X", [values[None]], np.isfinite(values) * 1.0)


def check(ours: Source, fit: str | None) -> None:
    if ours.beam is None:
        raise InputError(f"{ours.name}: expected an output of `skysift ilc` or `skysift clean`")
    if len(ours.splits) < 2:
        raise InputError(
            f"{ours.name} has no splits, so its noise cannot be told from its signal; give every "
            "channel of the sky the same number of `splits`, two or more, and separate it again"
        )
    if fit not in (None, "r"):
        raise InputError(f"fit: only 'r' can be fitted, not {fit!r}")
    if fit and ours.letters != "B":
        raise InputError(f"{ours.name}: r is fitted to a map of B; make one with --field B")
    if fit and not ours.residuals:
        raise InputError(
            f"{ours.name} has no template of its foreground residual; that needs the target cmb, "
            "and three channels or more that cover the mask, with noise in their splits"
        )


def highest_multipole(sources: list[Source], asked: int | None) -> int:
    """By default, where the pixels start to alias or the beam falls to a tenth."""
    pixels = sources[0].pixels
    limit = pixels.lmax
    beam = np.min([source.transfer(limit) for source in sources], axis=0)
    if asked is None:
        return min(2 * (limit + 1) // 3, int(np.flatnonzero(beam >= 0.1 * beam.max())[-1]))
    if asked > (most := int(np.flatnonzero(beam >= 1e-3 * beam.max())[-1])):
        raise InputError(f"lmax: the beam and the pixels hold multipoles up to {most}, not {asked}")
    return asked


def layout_of(
    sources: list[Source],
    mask: Array,
    multipoles: tuple[int | None, int | None, int | None] = (None, None, None),
    taper_arcmin: float | None = None,
) -> tuple[Coupling, Bins, float]:
    """The tapered mask's coupling, the bins, and the taper's width in radians."""
    scalar = all(len(source.letters) == 1 for source in sources)
    pixels = sources[0].pixels.unrolled() if scalar else sources[0].pixels
    weight, width = tapered(pixels, mask, taper_arcmin and taper_arcmin * ARCMIN)
    lmax, side = highest_multipole(sources, multipoles[1]), side_of(pixels, weight)
    top = min(pixels.lmax, max(3 * lmax // 2, lmax + 50))
    bins = choose_bins(side, multipoles[0], lmax, multipoles[2], top)
    return coupling_of(pixels, weight, bins, not scalar), bins, width


def publish(measured: Measurement, settings: Json, fit: Json, files: list[File]) -> Spectra:
    parts, sampling = measured.components, measured.sampling
    pairs = {
        parts[a].label + parts[b].label: (a, b)
        for a, b in combinations_with_replacement(range(len(parts)), 2)
    }
    signal, noise = positive(measured.signal), positive(measured.noise)
    split = {name: (a, b) for name, (a, b) in pairs.items() if sampling.contrasts[a, b]}
    autos = {name: a for name, (a, b) in split.items() if a == b}
    uneven = sampling.overlaps[0, 0, 1]
    odd = (uneven[0] * signal + uneven[1] * noise) * noise
    odd *= np.diag(sampling.kernels[0])[:, None, None] / 2
    return Spectra(
        edges=measured.edges,
        power={name: measured.signal[:, a, b] for name, (a, b) in pairs.items()},
        covariance=sampling.covariance([signal, noise], list(pairs.values())),
        windows={name: measured.windows[pair] for name, pair in pairs.items()},
        noise={name: measured.noise[:, a, b] for name, (a, b) in split.items()},
        null={name: measured.null[:, a, a] for name, a in autos.items()},
        null_error={name: np.sqrt(odd[:, a, a]) for name, a in autos.items()},
        components={name: (parts[a], parts[b]) for name, (a, b) in pairs.items()},
        settings=settings,
        fit=fit,
        _files=files,
    )


def analyse(
    output: Any,
    other: Any,
    mask: Any,
    fit: str | None,
    multipoles: tuple[int | None, int | None, int | None],
    taper_arcmin: float | None,
    tensor: Any,
) -> Spectra:
    """`multipoles` are the lowest, the highest and the bins' width, where the user chose them."""
    ours = source_of(output, "the estimate")
    if tensor is not None and not fit:
        raise InputError("tensor: only a fit of r uses this")
    waves = None if tensor is None else read_tensor(tensor)
    check(ours, fit)
    sources = [ours] if other is None else [ours, beside(ours, output, other, "other")]
    common = np.prod([source.mask for source in sources[1:]], axis=0)
    common = np.minimum(ours.mask, common)  # two outputs of one sky have the same mask
    if mask is not None:
        further = beside(ours, output, mask, "mask")
        values = np.nan_to_num(further.splits[0][0])
        if values.min() < -1e-3 or values.max() > 1.001:
            raise InputError(f"{further.name}: a mask has values from 0 to 1")
        common = common * values.clip(0, 1)
    if not common.any():
        raise InputError(f"{ours.name}: the masks leave no pixel")

    try:
        coupling, bins, width = layout_of(sources, common, multipoles, taper_arcmin)
        measured = measure(ours, sources[1] if sources[1:] else None, coupling, bins)
        variances = np.diag(measured.sampling.kernels[0])
        if not np.isfinite(measured.signal).all() or variances.min() <= 0:
            raise InputError("the mask is too small for these bins; give wider ones")
        fitted = fit_r(ours, coupling, bins, measured, waves) if fit else {}
    except InputError as error:
        raise InputError(f"{ours.name}: {error}") from None
    side = side_of(coupling.pixels, coupling.weight)
    settings = _core.provenance("spectra", {"splits": len(ours.splits)})
    settings |= {"sky_fraction": side**2 / (4 * np.pi), "taper_arcmin": width / ARCMIN}
    given = (output, other, mask)
    files = [one for one in given if not isinstance(one, Estimate | np.ndarray | None)]
    files += [tensor] if isinstance(tensor, str | PathLike) else []
    return publish(measured, settings, fitted, files)

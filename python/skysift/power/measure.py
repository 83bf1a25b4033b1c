"""From maps to the spectra of every pair of their fields."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from skysift.power.bandpowers import Component
from skysift.power.covariance import Sampling, overlaps_of
from skysift.power.flat import FlatCoupling
from skysift.power.layout import Bins
from skysift.power.pixels import Array, Pixels
from skysift.power.scalar import ScalarCoupling
from skysift.power.sources import Source


class Coupling(Protocol):
    pixels: Pixels
    weight: Array
    bins: Bins

    def transform(self, maps: Array) -> Any: ...
    def spectra(self, first: Any, second: Any) -> Array: ...
    def windows(self, first: int, second: int) -> Array: ...
    def covariance(self, power: Array) -> Array: ...


@dataclass(frozen=True)
class Measurement:
    """Spectra with the shape (bins, fields, fields), free of the beam."""

    components: list[Component]
    edges: NDArray[np.int64]
    signal: Array
    noise: Array
    null: Array
    windows: dict[tuple[int, int], Array]
    sampling: Sampling


def coupling_of(pixels: Pixels, weight: Array, bins: Bins, polarized: bool = True) -> Coupling:
    """Unless it is `polarized`, it takes only scalar maps."""
    if pixels.steps:
        return FlatCoupling(pixels, weight, bins)
    if not polarized:
        return ScalarCoupling(pixels, weight, bins)
    from skysift.power.curved import CurvedCoupling  # NaMaster takes a while to load

    return CurvedCoupling(pixels, weight, bins)


def components_of(source: Source, tracer: str, mark: str) -> list[Component]:
    kinds = {"E": "e", "B": "b"}
    return [
        Component(one + mark, tracer, kinds.get(one, "0"), source.unit) for one in source.letters
    ]


def passes_of(bins: Bins, source: Source) -> int:
    """How often a map loses its local mean. The second pass takes what a slope leaves at an edge."""
    return 2 if len(source.letters) == 1 and bins.smooth > 0 else 0


def transforms_of(source: Source, coupling: Coupling) -> list[Any]:
    """Of the splits' mean, and then of independent differences that each have its noise."""
    count, found = len(source.splits), []
    for row in helmert(count, full=True) / np.sqrt(count):
        maps = np.nan_to_num(np.sum([w * s for w, s in zip(row, source.splits, strict=True)], 0))
        if source.letters[0] not in "EBR":
            maps = source.pixels.without_offset(maps[0], coupling.weight)[None]
        # The largest scales can hold 10^4 times more power, and the mask would spread that.
        for _ in range(passes_of(coupling.bins, source)):
            maps = maps - coupling.pixels.local_mean(maps[0], coupling.weight, coupling.bins.smooth)
        found.append(coupling.transform(maps))
    return found


def kept_by(bins: Bins, source: Source) -> Array:
    """The share of each multipole that `transforms_of` leaves."""
    ell = np.arange(bins.lmax + 1)
    return np.asarray((1 - np.exp(-((ell * bins.smooth) ** 2) / 2)) ** passes_of(bins, source))


def kernel_of(coupling: Coupling, bins: Bins, total: Array | None) -> Array:
    """The covariance between bins over their powers, for a spectrum of about the shape `total`."""
    ell, centres = np.arange(bins.lmax + 1), (bins.edges[1:] + bins.edges[:-1]) / 2
    shape = np.ones(len(ell))
    if total is not None and np.all(total != 0):
        logs = np.pad(np.log(np.abs(total)), 1, "reflect", reflect_type="odd")
        shape = np.exp(np.interp(ell, centres, np.convolve(logs, [0.25, 0.5, 0.25], "valid")))
    mean = bins.means(shape)
    kernel = (coupling.covariance(shape) / np.outer(mean, mean))[bins.shown, bins.shown]
    return np.asarray(kernel + kernel.T) / 2


def measure(ours: Source, other: Source | None, coupling: Coupling, bins: Bins) -> Measurement:
    sources, components = [ours], components_of(ours, "map", "")
    if ours.residuals:
        sources.append(replace(ours, letters="R", splits=ours.residuals))
        components.append(components[0]._replace(label="R", tracer="residual"))
    if other is not None:
        sources.append(other)
        components += components_of(other, "other", "" if other.letters == "X" else "'")
    modes = [transforms_of(source, coupling) for source in sources]
    beams = [source.transfer(bins.lmax) for source in sources]
    starts = np.cumsum([0, *(len(source.letters) for source in sources)])

    size, edges = len(components), bins.shown_edges
    signal, noise, null = np.zeros((3, len(edges) - 1, size, size))
    contrasts, windows = np.zeros((size, size), int), {}
    for i, j in combinations_with_replacement(range(len(sources)), 2):
        first, second = modes[i], modes[j]
        total = coupling.spectra(first[0], second[0])
        if j == 0:
            kernel = kernel_of(coupling, bins, total[0, 0] if len(total) == 1 else None)
        # Outputs of one sky share their noise split by split. The mean's spectrum less that of the
        # differences is the mean of the cross spectra between different splits.
        pairs = list(zip(first[1:], second[1:], strict=False)) if len(first) == len(second) else []
        shared = sum((coupling.spectra(*pair) for pair in pairs), 0 * total) / max(len(pairs), 1)
        odd = coupling.spectra(first[0], second[1]) if i == j and pairs else 0 * total
        seen = coupling.windows(*total.shape[:2])[:, :, bins.shown] * beams[i] * beams[j]
        seen = seen * kept_by(bins, sources[i]) * kept_by(bins, sources[j])
        beam = bins.means(beams[i] * beams[j])[bins.shown]
        for p, q in np.ndindex(total.shape[:2]):
            a, b = starts[i] + p, starts[j] + q
            for table, values in ((signal, total - shared), (noise, shared), (null, odd)):
                table[:, a, b] = table[:, b, a] = values[p, q, bins.shown] / beam
            contrasts[a, b] = contrasts[b, a] = len(pairs)
            windows[a, b] = seen[p, q] / beam[:, None]
    assert ours.variance is not None
    overlaps = overlaps_of([coupling.weight], [ours.variance], ours.pixels.areas())[0]
    sampling = Sampling(kernel[None], overlaps, contrasts)
    return Measurement(components, edges, signal, noise, null, windows, sampling)

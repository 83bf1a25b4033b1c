"""The weight of each pixel, and the bins of multipoles that it allows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skysift._core import InputError
from skysift.power.pixels import Array, Pixels


def side_of(pixels: Pixels, weight: Array) -> float:
    """The side, in radians, of a square that holds as many modes as a weighted sky."""
    second, fourth = (np.sum(weight**n * pixels.areas()) for n in (2, 4))
    return float(second / math.sqrt(fourth))


def tapered(pixels: Pixels, mask: Array, width: float | None) -> tuple[Array, float]:
    """A mask whose sharp edges fall smoothly to zero, and the width over which they do.

    By default that is the widest which keeps 80% of the power; or 0, if no edge is sharp.
    """
    if width == 0:
        return mask, 0
    pixel = max(pixels.sides())
    widest = width or max(min(side_of(pixels, mask) / 8, 0.15), 2 * pixel)
    depth = pixels.depth(mask > 0, widest)

    def taper(over: float) -> Array:  # Grain et al.'s, whose first two derivatives are continuous
        x = np.minimum(depth / over, 1)
        return np.asarray(mask * (x - np.sin(2 * np.pi * x) / (2 * np.pi)))

    if width is None:
        edge = mask[(depth > 0) & (depth < 1.5 * pixel)]
        if edge.size == 0 or np.quantile(edge, 0.95) < 0.1 * mask.max():
            return mask, 0
        while widest > 3 * pixel and np.sum(taper(widest) ** 2) < 0.8 * np.sum(mask**2):
            widest /= 1.25
    return taper(widest), widest


@dataclass(frozen=True)
class Bins:
    """Bins that tile all the multipoles that a mask couples. Only some are reported."""

    edges: NDArray[np.int64]
    shown: slice

    @property
    def lmax(self) -> int:
        return int(self.edges[-1]) - 1

    @property
    def shown_edges(self) -> NDArray[np.int64]:
        return self.edges[self.shown.start : self.shown.stop + 1]

    def means(self, values: Array) -> Array:
        """Of a function of the multipole, over each of all the bins."""
        return np.asarray(np.add.reduceat(values, self.edges[:-1]) / np.diff(self.edges))

    @property
    def smooth(self) -> float:
        """The sigma, in radians, of a Gaussian that holds only scales far above those shown; or 0."""
        lmin = int(self.edges[self.shown][0])
        return 5 / lmin if lmin >= 10 else 0


def choose_bins(side: float, lmin: int | None, lmax: int, width: int | None, top: int) -> Bins:
    """Whole bins from lmin to at most lmax, and others around them from 0 to `top`."""
    natural, least = math.ceil(10 / side), math.ceil(math.pi / side)
    area = f"the mask leaves {math.degrees(side) ** 2:.3g} square degrees"
    if width is not None and width < least:
        raise InputError(f"{area}, which need bins of {least} multipoles or more, not {width}")
    if lmin is None:
        lmin = 2 if side**2 > 4 else 3 * natural
    edges = [lmin]
    while (edge := edges[-1] + (width or max(natural, edges[-1] // 12))) <= lmax + 1:
        edges.append(edge)
    if len(edges) == 1:
        raise InputError(
            f"{area}, and no bin fits between the multipoles {lmin} and {lmax}; give a larger "
            f"mask, a wider range, or bins as narrow as {least}"
        )
    step, last = width or natural, edges[-1] - edges[-2]
    below = [0, *reversed(range(lmin - step, max(2, step // 2), -step))] if lmin > 2 else []
    above = list(range(edges[-1] + last, top + 1 - last // 2, last))
    ending = [top + 1] if top >= edges[-1] else []
    shown = slice(len(below), len(below) + len(edges) - 1)
    return Bins(np.array(below + edges + above + ending), shown)

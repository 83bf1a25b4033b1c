"""Maps as images."""

import healpy
import numpy as np

from skysift.geometry import Geometry, Map

WIDTH = 600  # pixels of a projected HEALPix map


def to_image(geometry: Geometry, flat: Map) -> Map:
    """An image as it is; the whole HEALPix sphere in Mollweide, and a part of it in plate carree."""
    nside, pixels = geometry.grid.nside, geometry.pixels
    if nside == 0:
        return flat.reshape(geometry.shape)
    if pixels is None:
        y, x = np.meshgrid(np.linspace(-1, 1, WIDTH // 2), np.linspace(1, -1, WIDTH), indexing="ij")
        angle = np.arcsin(y)
        colatitude = np.arccos(np.clip((2 * angle + np.sin(2 * angle)) / np.pi, -1, 1))
        longitude = np.pi * x / np.maximum(np.cos(angle), 1e-9)
        values = flat[healpy.ang2pix(nside, colatitude, longitude % (2 * np.pi))]
        return np.where(x * x + y * y <= 1, values, np.float32(np.nan))
    rings = geometry.grid.rings
    middle, west, step, count = rings[len(rings) // 2]
    top, bottom = rings[0][0], rings[-1][0]
    rows = int(np.clip(WIDTH * (bottom - top) / (step * count * np.sin(middle)), 2, 4 * WIDTH))
    wanted = healpy.ang2pix(
        nside,
        np.linspace(bottom, top, rows)[:, None],
        np.linspace(west + step * count, west, WIDTH) % (2 * np.pi),
    )
    order = np.argsort(pixels)
    found = order[np.searchsorted(pixels, wanted, sorter=order) % len(pixels)]
    return np.where(pixels[found] == wanted, flat[found], np.float32(np.nan))

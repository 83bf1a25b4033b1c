"""Maps as images."""

from typing import Any

import healpy
import numpy as np

from skysift.geometry import Geometry, Map

WIDTH = 600  # pixels of a projected HEALPix map
ZOOM = 96  # the side of a close view, in the map's own pixels


def area_of(geometry: Geometry) -> float:
    """In steradians."""
    y, _, dx, count = np.transpose(geometry.grid.rings)
    if geometry.grid.nside:
        return float(count.sum() * healpy.nside2pixarea(geometry.grid.nside))
    widths = np.abs(dx) * count * (np.sin(y) if geometry.grid.curved else 1)
    return float(widths.sum() * abs(y[1] - y[0]))


def values_at(geometry: Geometry, flat: Map, wanted: Any) -> Map:
    """Of a HEALPix map, by the pixels' numbers on the whole sphere."""
    if (pixels := geometry.pixels) is None:
        return np.asarray(flat[wanted])
    order = np.argsort(pixels)
    found = order[np.searchsorted(pixels, wanted, sorter=order) % len(pixels)]
    return np.where(pixels[found] == wanted, flat[found], np.float32(np.nan))


def box_of(geometry: Geometry) -> tuple[Any, Any]:
    """The longitude of each column and the colatitude of each row, for a part of HEALPix."""
    rings = geometry.grid.rings
    middle, west, step, count = rings[len(rings) // 2]
    top, bottom = rings[0][0], rings[-1][0]
    rows = int(np.clip(WIDTH * (bottom - top) / (step * count * np.sin(middle)), 2, 4 * WIDTH))
    longitudes = np.linspace(west + step * count, west, WIDTH) % (2 * np.pi)
    return longitudes, np.linspace(bottom, top, rows)


def coordinates(geometry: Geometry) -> list[tuple[Any, Any]] | None:
    """Some places along the middle row and column of `to_image`, and their degrees on the sky."""
    if geometry.grid.nside and geometry.pixels is None:
        heights = np.array([-0.76, -0.4, 0, 0.4, 0.76])
        angle = np.arcsin(heights)
        latitudes = np.degrees(np.arcsin((2 * angle + np.sin(2 * angle)) / np.pi)).round()
        across = np.array([0.25, 0.5, 0.75]) * (WIDTH - 1)
        return [(across, [90, 0, 270]), ((heights + 1) / 2 * (WIDTH // 2 - 1), latitudes)]
    if geometry.grid.nside:
        x, y = box_of(geometry)
        x, y = np.degrees(x), 90 - np.degrees(y)
    elif geometry.wcs is not None:
        (rows, columns), world = geometry.shape, geometry.wcs.wcs_pix2world
        x, y = world(range(columns), rows // 2, 0)[0] % 360, world(columns // 2, range(rows), 0)[1]
    else:
        return None
    places = [(np.array([0.1, 0.5, 0.9]) * len(one)).astype(int) for one in (x, y)]
    return [(at, one[at]) for at, one in zip(places, (x, y), strict=True)]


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
    longitudes, colatitudes = box_of(geometry)
    return values_at(geometry, flat, healpy.ang2pix(nside, colatitudes[:, None], longitudes))


def position_of(geometry: Geometry, index: int) -> tuple[float, float] | None:
    """The longitude and latitude of a map's entry in degrees, where they are known."""
    if nside := geometry.grid.nside:
        pixels = geometry.pixels
        found = healpy.pix2ang(nside, index if pixels is None else pixels[index], lonlat=True)
    elif geometry.wcs is not None:
        found = geometry.wcs.wcs_pix2world(*reversed(divmod(index, geometry.shape[1])), 0)
    else:
        return None
    return float(found[0]) % 360, float(found[1])


def needs_zoom(geometry: Geometry) -> bool:
    """Whether `to_image` shows the pixels too small to be seen."""
    return geometry.grid.size > 4 * ZOOM**2


def close_view(geometry: Geometry, flat: Map, index: int) -> Map:
    """The pixels around one entry of a map; for HEALPix, on the tangent plane with north up."""
    nside = geometry.grid.nside
    if nside == 0:
        row, column = divmod(index, geometry.shape[1])
        padded = np.pad(flat.reshape(geometry.shape), ZOOM // 2, constant_values=np.nan)
        return padded[row : row + ZOOM, column : column + ZOOM]
    longitude, latitude = position_of(geometry, index) or (0, 0)
    centre = healpy.ang2vec(longitude, latitude, lonlat=True)
    north = np.array([0, 0, 1]) - centre[2] * centre
    north /= np.linalg.norm(north)  # no pixel lies on a pole
    steps = np.linspace(-0.5, 0.5, 3 * ZOOM) * ZOOM * healpy.nside2resol(nside)
    points = centre + steps[:, None, None] * north + steps[:, None] * np.cross(centre, north)
    return values_at(geometry, flat, healpy.vec2pix(nside, *np.moveaxis(points, -1, 0)))

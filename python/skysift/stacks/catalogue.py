"""Positions on the sky, from the tables that people keep them in."""

import csv
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.coordinates import Angle, SkyCoord
from astropy.table import Table

from skysift._core import InputError
from skysift.arguments import naming
from skysift.stacks.tables import UNITS, plain, read_table

MOST_OBJECTS = 1_000_000
ENDING = r"(j?2000|icrs)?(d|deg|degrees?)?"

# The usual names of longitude and latitude, without case or punctuation, and their frames.
NAMES = [
    (rf"(ra|alpha|rightascension){ENDING}", rf"(dec?|delta|declination){ENDING}", "icrs"),
    (r"(glon|gall|l)(deg)?", r"(glat|galb|b)(deg)?", "galactic"),
]
SEXAGESIMAL = r"\d\s*[: hd°]\s*\d"


def find_columns(names: Sequence[str]) -> tuple[str, str, str] | None:
    """The longitude, the latitude and their frame."""
    for *patterns, frame in NAMES:
        found = [[name for name in names if re.fullmatch(one, plain(name))] for one in patterns]
        if all(found):
            return found[0][0], found[1][0], frame
    return None


def are_names(cells: list[str], columns: Sequence[str] | None) -> bool:
    """Whether a line names the columns that were asked for, or else a pair that is known."""
    return len(cells) > 1 and bool(set(columns) <= set(cells) if columns else find_columns(cells))


def degrees(column: Any, in_hours: bool) -> Any:
    """Numbers are degrees unless they have a unit. Sexagesimal right ascensions are in hours."""
    stated = str(column.unit or "deg")
    scale = units.Unit(UNITS.get(plain(stated), stated)).to("deg") if ":" not in stated else 1
    if column.dtype.kind not in "SUO":
        return scale * np.asarray(np.ma.filled(np.ma.array(column, dtype=float), np.nan))

    def one(cell: str) -> float:
        cell = cell.strip().replace(",", ".").replace("−", "-")
        if cell.lower() in ("", "--", "na", "n/a", "null", "none"):
            return np.nan
        if not re.search(SEXAGESIMAL, cell):
            return float(scale * float(cell))
        return float(Angle(cell, units.hourangle if in_hours else units.deg).deg)

    return np.array([one(cell) for cell in np.ma.filled(np.ma.array(column).astype(str), "")])


def table_positions(table: Table, columns: Sequence[str] | None) -> tuple[Any, Any, str]:
    names = table.colnames
    if columns is not None:
        if len(columns) != 2 or not set(columns) <= set(names):
            raise ValueError(f"columns must be two of {', '.join(names)}")
        found = find_columns(columns) or (columns[0], columns[1], "icrs")
    elif names == ["col1", "col2"]:
        found = "col1", "col2", "icrs"
    elif (known := find_columns(names)) is not None:
        found = known
    else:
        raise ValueError(f"name the columns of longitude and latitude, among {', '.join(names)}")
    with naming(found[0]):
        longitude = degrees(table[found[0]], found[2] == "icrs")
    with naming(found[1]):
        return longitude, degrees(table[found[1]], False), found[2]


def positions_of(catalogue: Any, columns: Sequence[str] | None) -> tuple[Any, Any, str | None]:
    """Longitudes and latitudes in degrees, NaN where a row has none, and their frame. An array's
    frame is None: that of the map."""
    is_file = isinstance(catalogue, str | PathLike)
    with naming(str(catalogue) if is_file else "catalogue"):
        if is_file:
            try:
                catalogue = read_table(Path(catalogue), lambda cells: are_names(cells, columns))
            except (OSError, csv.Error) as error:
                raise InputError(getattr(error, "strerror", None) or str(error)) from None
        frame: str | None
        if isinstance(catalogue, SkyCoord):
            places = catalogue.icrs.ravel()
            longitude, latitude, frame = places.ra.deg, places.dec.deg, "icrs"
        elif isinstance(catalogue, Table):
            longitude, latitude, frame = table_positions(catalogue, columns)
        else:
            values = units.Quantity(catalogue, "deg").value
            if values.ndim != 2 or values.shape[1] != 2:
                raise ValueError("expected a file, a table, a SkyCoord, or rows of two angles")
            longitude, latitude, frame = values[:, 0], values[:, 1], None
        if not 0 < len(latitude) <= MOST_OBJECTS:
            raise ValueError(f"expected 1 to {MOST_OBJECTS} objects, not {len(latitude)}")
        if (wrong := (abs(latitude) > 90) | (abs(longitude) > 360)).any():
            row = np.argmax(wrong)
            raise ValueError(f"row {row + 1} is at ({longitude[row]:g}, {latitude[row]:g}) degrees")
    return longitude, latitude, frame

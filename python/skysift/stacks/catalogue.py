"""Positions on the sky, from the tables that people keep them in."""

import csv
import re
import warnings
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

MOST_OBJECTS = 1_000_000
MOST_TITLES = 500  # lines above the names of the columns
ENDING = r"(j?2000|icrs)?(d|deg|degrees?)?"

# The usual names of longitude and latitude, without case or punctuation, and their frames.
NAMES = [
    (rf"(ra|alpha|rightascension){ENDING}", rf"(dec?|delta|declination){ENDING}", "icrs"),
    (r"(glon|gall|l)(deg)?", r"(glat|galb|b)(deg)?", "galactic"),
]
UNITS = {
    "h": "hourangle",
    "hour": "hourangle",
    "hours": "hourangle",
    "rad": "rad",
    "radians": "rad",
}
UNITS |= dict.fromkeys(("deg", "degree", "degrees"), "deg")
SEXAGESIMAL = r"\d\s*[: hd°]\s*\d"


def cells_of(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("# ")
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    ]


def text_table(lines: list[str], columns: Sequence[str] | None) -> Table:
    """Its cells stay text. Titles and comments may stand above the names, and units below them."""
    numbered = [(k, line) for k, line in enumerate(lines, 1) if line.strip(' \t,;|#-=+"`')]
    data = {k: line for k, line in numbered if not line.lstrip().startswith("#")}
    if not data:
        raise ValueError("it holds no rows")
    common = (one for one in "\t;|," if 2 * sum(one in line for line in data.values()) > len(data))
    delimiter = next(common, " ")

    def are_names(cells: list[str]) -> bool:
        return len(cells) > 1 and bool(
            set(columns) <= set(cells) if columns else find_columns(cells)
        )

    # A comment may mention the columns too, so the last line that names them counts.
    top = [(k, cells_of(line, delimiter)) for k, line in numbered[:MOST_TITLES]]
    start, names = next(((k, cells) for k, cells in reversed(top) if are_names(cells)), (0, []))
    first = cells_of(next(iter(data.values())), delimiter)
    if start and sum(cells == names for _, cells in top) > 1:
        raise ValueError(f"line {start} repeats the names of the columns")
    if not start and not all(re.fullmatch(r"[-+−\d.,:eE]+", cell) for cell in first):
        raise ValueError(
            f"name the columns of longitude and latitude; it starts {', '.join(first)}"
        )
    names = names or [f"col{k + 1}" for k in range(len(first))]
    rows = []
    for k, line in data.items():
        if k > start:
            cells = cells_of(line, delimiter)
            if any(cells[len(names) :]) or (delimiter == " " and len(cells) < len(names)):
                raise ValueError(f"line {k} has {len(cells)} values for {len(names)} columns")
            rows.append((cells + [""] * len(names))[: len(names)])
    stated = (
        rows.pop(0)
        if rows and not re.search(r"(^| )[-+−.]*\d+[.,:]?\d*", " ".join(rows[0]))
        else []
    )
    table = Table()
    for k, name in enumerate(names):
        if name and name not in table.colnames:
            table[name] = np.array([row[k] for row in rows], str)
            table[name].unit = UNITS.get(plain(stated[k])) if stated else None
    return table


def read_table(path: Path, columns: Sequence[str] | None) -> Table:
    """Astropy knows the formats that describe themselves."""
    from astropy.io.registry import identify_format

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        kinds = identify_format("read", Table, str(path), file, [], {})
        if known := [kind for kind in kinds if kind in ("fits", "votable")]:
            return Table.read(path, format=known[0])
        text = path.read_text("utf-8-sig", errors="replace")
        if "\0" in text:
            raise ValueError("expected FITS, VOTable, or text that is saved as UTF-8")
        if text.startswith(("# %ECSV", "\\")) or "Byte-by-byte" in text:
            return Table.read(text.splitlines(), format="ascii")
    return text_table(text.splitlines(), columns)


def plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def find_columns(names: Sequence[str]) -> tuple[str, str, str] | None:
    """The longitude, the latitude and their frame."""
    for *patterns, frame in NAMES:
        found = [[name for name in names if re.fullmatch(one, plain(name))] for one in patterns]
        if all(found):
            return found[0][0], found[1][0], frame
    return None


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
                catalogue = read_table(Path(catalogue), columns)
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

"""Tables whose cells may be names, sexagesimal angles or empty, which the C++ reader of curves refuses."""

import csv
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.table import Table

type Recogniser = Callable[[list[str]], bool]  # whether a line's cells are the columns' names

MOST_TITLES = 500  # lines above the names of the columns
UNITS = {
    "h": "hourangle",
    "hour": "hourangle",
    "hours": "hourangle",
    "rad": "rad",
    "radians": "rad",
}
UNITS |= dict.fromkeys(("deg", "degree", "degrees"), "deg")


def cells_of(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("# ")
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    ]


def text_table(lines: list[str], are_names: Recogniser) -> Table:
    """Its cells stay text. Titles and comments may stand above the names, and units below them."""
    numbered = [(k, line) for k, line in enumerate(lines, 1) if line.strip(' \t,;|#-=+"`')]
    data = {k: line for k, line in numbered if not line.lstrip().startswith("#")}
    if not data:
        raise ValueError("it holds no rows")
    common = (one for one in "\t;|," if 2 * sum(one in line for line in data.values()) > len(data))
    delimiter = next(common, " ")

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


def read_table(path: Path, are_names: Recogniser) -> Table:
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
    return text_table(text.splitlines(), are_names)


def plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())

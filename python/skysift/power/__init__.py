"""Power spectra of outputs, and r. docs/spectra.md has the method."""

import math
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike, NDArray

from skysift._core import InputError
from skysift.arguments import number, whole
from skysift.geometry import File
from skysift.results import Estimate

if TYPE_CHECKING:
    from typing import Any

    from skysift.power.bandpowers import Spectra


def spectra(
    output: Estimate | File,
    other: "Estimate | File | NDArray[Any] | None" = None,
    *,
    fit: str | None = None,
    lmin: int | None = None,
    lmax: int | None = None,
    bin_width: int | None = None,
    mask: "File | NDArray[Any] | None" = None,
    taper_arcmin: float | None = None,
    tensor: ArrayLike | File | None = None,
) -> "Spectra":
    """The bandpowers of an estimate that has splits, and those with another estimate or a tracer.

    With fit="r", a map of B also gives r and the lensing amplitude, in the result's `fit`. `tensor`
    is the C_ell^BB that r = 1 stands for, in uK^2 from ell = 0, or a file of it that
    `healpy.write_cl` wrote. By default it has no tilt.
    """

    def multipole(name: str, value: int | None, least: int) -> int | None:
        if value is not None and whole(name, value) < least:
            raise InputError(f"{name} must be {least} or more, not {value}")
        return value

    limits = multipole("lmin", lmin, 2), multipole("lmax", lmax, 2)
    width = multipole("bin_width", bin_width, 1)
    taper = None if taper_arcmin is None else number("taper_arcmin", taper_arcmin, "arcmin")
    if taper is not None and not 0 <= taper < math.inf:
        raise InputError(f"taper_arcmin must be 0 or more, not {taper}")
    from skysift.power.analysis import analyse  # SciPy and healpy take a while to load

    return analyse(output, other, mask, fit, (*limits, width), taper, tensor)

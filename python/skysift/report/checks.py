"""What a reader should know first: each test of the output, and whether it passed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from skysift.geometry import Json
from skysift.report.study import Study, centres

UNLIKELY = 1e-3  # the chance of a larger chi-square, below which it is flagged


class Check(NamedTuple):
    name: str
    finding: str
    passed: bool


def chi_square(name: str, chi2: float, dof: int) -> Check:
    chance = chdtrc(dof, chi2)
    finding = f"Its chi-square is {chi2:.1f} for {dof} degrees of freedom (p = {chance:.2g})."
    return Check(name, finding, bool(chance > UNLIKELY))


def beside_textbook(study: Study, name: str, bands: Json, most: float) -> Iterator[Check]:
    """`bands` are the scores of one of our maps against the textbook ILC's."""
    ours, theirs = (np.array(bands[key], float) for key in ("auto", "truth"))
    if (usable := study.resolved(bands) & (theirs > 0)).any():
        ratios = ours[usable] / theirs[usable]
        finding = (
            f"At most {ratios.max():.2f} times the textbook ILC's, near ℓ = "
            f"{centres(bands)[usable][ratios.argmax()]:.0f}; {np.median(ratios):.2f} times in the "
            "median band."
        )
        yield Check(name, finding, bool(ratios.max() < most))


def signal_kept(study: Study) -> Iterator[Check]:
    bands = [scores["bands"] for scores in study.injections]
    kept = [np.array(one["transfer"], float)[study.resolved(one)] for one in bands]
    if kept and np.isfinite(kept[0]).any():
        low, middle, high = np.nanpercentile(np.concatenate(kept), [0, 50, 100])
        finding = (
            f"The share that is kept is {middle:.4f} in the median band, and runs from {low:.3f} "
            f"to {high:.3f}."
        )
        yield Check("Injected signal", finding, bool(abs(middle - 1) < 0.02))


def of_spectra(study: Study) -> Iterator[Check]:
    if (found := study.bandpowers) is None:
        return
    nulls = np.array([found.null[key] / found.null_error[key] for key in found.null if key != "RR"])
    yield chi_square("Null spectrum", float(np.sum(nulls**2)), nulls.size)
    if fit := found.fit:
        yield chi_square("Fit of r", fit["chi2"], fit["dof"])


def checks_of(study: Study) -> Iterator[Check]:
    if study.compared:
        # Both maps hold the same signal, so any power beyond the other's is error.
        yield from beside_textbook(study, "Power", study.compare("map", "plain")["bands"], 1.5)
    if study.noise_bands is not None:
        yield from beside_textbook(study, "Noise power", study.noise_bands, 3)
    yield from signal_kept(study)
    yield from of_spectra(study)
    if study.scores is not None and study.compared:
        ours, theirs = (study.compare(name, "truth")["error"] for name in ("map", "plain"))
        ratio = ours / max(theirs, 1e-300)
        yield Check("Error", f"Its rms is {ratio:.2f} times the textbook ILC's.", ratio < 1.1)

"""The report's charts: spectra, weights and scores."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray

from skysift.geometry import Json
from skysift.power.bandpowers import Spectra
from skysift.report.figures import OTHER, OURS, PLAIN, TRUTH, name_of
from skysift.report.maps import Panel, annotate, input_panels, limit_of
from skysift.report.projection import to_image
from skysift.report.study import Study, centres, inside


def side_by_side(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((11 if count > 1 else 6.5, 3.8), layout="constrained")
    axes = [figure.add_subplot(1, count, i + 1) for i in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(alpha=0.2)
    return figure, axes


def multipole_axis(axes: Axes) -> None:
    axes.set(xscale="log", xlabel="multipole ℓ")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")


def band_axis(axes: Axes, findings: Json) -> NDArray[Any]:
    """Where along the x axis each set of weights goes."""
    ell = np.array([band["ell"] for band in findings["bands"]])
    if len(set(ell)) > 1:
        multipole_axis(axes)
        return ell.clip(min=1)
    axes.set(xticks=range(len(ell)), xlabel="region" if len(ell) > 1 else "one band")
    return np.arange(len(ell))


def weights(study: Study, findings: Json) -> Figure:
    errors = [100 * band["calibration_rms"] for band in findings["bands"]]
    figure, (left, *others) = side_by_side(2 if any(errors) else 1)
    table = np.array([band["weights"] for band in findings["bands"]])
    labels = [panel.title.removesuffix(", Q") for panel in input_panels(study)]
    x, colours = band_axis(left, findings), colormaps["viridis"](np.linspace(0, 0.9, len(labels)))
    lines = []
    for column, colour in zip(table.T, colours, strict=False):
        lines += left.plot(x, column, marker="o", ms=3, color=colour)
    legend = left.legend(lines, labels, fontsize=8, ncols=1 + len(labels) // 7, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    left.set(ylabel="mean weight")
    for right in others:
        right.plot(band_axis(right, findings), errors, "o-", ms=3, color=OURS)
        right.set(ylabel="rms error from gains and beams, %", ylim=(0, 1.1 * max(errors)))
    return figure


def guard(study: Study, findings: Json) -> Figure:
    figure, (left, right) = side_by_side(2)
    x = band_axis(left, findings)
    low, mean, high = (
        [b["guard"][key] for b in findings["bands"]] for key in ("min", "mean", "max")
    )
    left.fill_between(x, low, high, color=OURS, alpha=0.2, lw=0)
    left.plot(x, mean, "o-", ms=3, color=OURS)
    for level in (0, 1):
        left.axhline(level, color=TRUTH, lw=0.7)
    left.set(ylabel="weight on the network's estimate")
    flat = study.estimates[0]._native.extras["correction"]
    image, limit = to_image(study.geometry, flat), limit_of(flat, study.mask)
    shown = right.imshow(image, "RdBu_r", vmin=-limit, vmax=limit, origin="lower")
    right.set_title("The network's prediction, before the guard", fontsize=10)
    right.set_axis_off()
    figure.colorbar(shown, cax=right.inset_axes((1.03, 0, 0.04, 1)), label="µK" * bool(study.unit))
    return figure


def plot_power(axes: Axes, bands: Json, key: str, label: str, **style: Any) -> None:
    ell = centres(bands)
    power = ell * (ell + 1) / (2 * np.pi) * np.array(bands[key], dtype=float)
    axes.plot(ell, np.where(power > 0, power, np.nan), label=label, **style)


def finish_spectra(axes: Axes, unit: str) -> None:
    multipole_axis(axes)
    axes.set(yscale="log", ylabel="ℓ(ℓ+1) Cℓ / 2π" + ", µK²" * bool(unit))
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 1e-8 * high), high)
    axes.legend(fontsize=8, frameon=False)


def spectra(study: Study) -> Figure:
    figure, (axes,) = side_by_side(1)
    bands = study.compare("map", "plain" if study.compared else "map")["bands"]
    if study.compared:
        plot_power(axes, bands, "truth", "Textbook ILC", color=PLAIN)
        plot_power(axes, bands, "residual", "Their difference", color=OTHER, ls=":")
    plot_power(axes, bands, "auto", name_of(study), color=OURS, ls="--")
    finish_spectra(axes, study.unit)
    return figure


def noise(study: Study) -> Figure:
    assert study.noise is not None and study.variance is not None
    figure, (left, right) = side_by_side(2)
    for flat, label, colour in [
        (study.cases[0].plain_noise, "Textbook ILC", PLAIN),
        (study.noise, name_of(study), OURS),
    ]:
        if flat is not None:
            plot_power(left, study.score([(flat, flat)])["bands"], "auto", label, color=colour)
    finish_spectra(left, study.unit)
    rms = np.sqrt(study.variance)
    top = 1.5 * float(np.nanpercentile(inside(rms, study.mask), 95))
    shown = right.imshow(to_image(study.geometry, rms), vmin=0, vmax=top, origin="lower")
    right.set_title("The noise's rms", fontsize=10)
    annotate(right, Panel("", study.geometry, rms, study.unit, mask=study.mask))
    figure.colorbar(shown, cax=right.inset_axes((1.03, 0, 0.04, 1)), label="µK" * bool(study.unit))
    return figure


def bandpowers(found: Spectra, unit: str) -> Figure:
    figure, (left, right) = side_by_side(2)
    ell, errors = found.ell, found.error
    scale = ell * (ell + 1) / (2 * np.pi)
    for name, colour in zip([n for n in found.null if n != "RR"], (OURS, OTHER), strict=False):
        style: Json = {"fmt": "o", "ms": 3, "color": colour, "label": name}
        left.errorbar(ell, scale * found.power[name], scale * errors[name], **style)
        right.errorbar(ell, found.null[name] / found.null_error[name], 1, **style)
    if found.fit:
        left.plot(ell, scale * found.fit["residual"], color=PLAIN, label="Foreground residual")
    left.set(xlabel="multipole ℓ", ylabel="ℓ(ℓ+1) Cℓ / 2π" + ", µK²" * bool(unit))
    left.legend(fontsize=8, frameon=False)
    right.axhline(0, color=TRUTH, lw=0.7)
    right.set(xlabel="multipole ℓ", ylabel="null spectrum, in units of its error")
    return figure


def likelihood(fit: Json) -> Figure:
    figure, (axes,) = side_by_side(1)
    r, curve = np.array(fit["likelihood"]["r"]), np.exp(fit["likelihood"]["log"])
    axes.plot(r, curve, color=OURS)
    axes.axvline(fit["r_95"], color=TRUTH, lw=0.7)
    axes.set(xlabel="r", ylabel="likelihood", xlim=(0, 1.8 * fit["r_95"]), ylim=(0, 1.05))
    return figure


def plot_transfer(axes: Axes, bands: Json, least: float, **style: Any) -> None:
    """Shows 1 - `least` to 1 + `least`, or more, in the bands that the beam leaves signal in."""
    power = np.array(bands["truth"], dtype=float)
    seen = power > 1e-10 * power.max()
    transfer = np.array(bands["transfer"], dtype=float)[seen]
    error = (
        np.array(bands["transfer_error"], dtype=float)[seen] if "transfer_error" in bands else None
    )
    axes.errorbar(centres(bands)[seen], transfer, error, marker="o", ms=3, color=OURS, **style)
    axes.axhline(1, color=TRUTH, lw=0.7)
    axes.update_datalim([(centres(bands)[0], 1 - least), (centres(bands)[0], 1 + least)])
    axes.autoscale_view()
    multipole_axis(axes)
    axes.set(ylabel="share of the signal that is kept")


def injection(study: Study) -> Figure:
    figure, (axes,) = side_by_side(1)
    for scores in study.injections:
        plot_transfer(axes, scores["bands"], 0.02, lw=0.8)
    return figure


def against_truth(study: Study, scores: Json) -> Figure:
    figure, (left, right) = side_by_side(2)
    bands, name = scores["bands"], name_of(study)
    plot_power(left, bands, "truth", "Truth", color=TRUTH, lw=3, alpha=0.3)
    plot_power(left, bands, "auto", name, color=OURS)
    plot_power(left, bands, "cross", f"{name} × truth", color=OTHER, ls="--")
    plot_power(left, bands, "residual", f"{name} − truth", color=OURS, ls=":")
    if "ilc_residual" in bands:
        plot_power(left, bands, "ilc_residual", "Textbook ILC − truth", color=PLAIN, ls=":")
    elif study.compared:
        plain = study.compare("plain", "truth")["bands"]
        plot_power(left, plain, "residual", "Textbook ILC − truth", color=PLAIN, ls=":")
    finish_spectra(left, study.unit)
    plot_transfer(right, bands, 0.05)
    return figure


def errors(study: Study, scores: Json) -> Figure:
    figure, (axes,) = side_by_side(1)
    theirs, ours = scores["ilc_errors"], scores["errors"]
    unit = ", µK" * bool(study.unit)
    ends = [0, 1.1 * max(theirs + ours)]
    axes.plot(ends, ends, color=TRUTH, lw=0.7)
    axes.scatter(theirs, ours, 12, OURS, alpha=0.7)
    axes.set(xlim=ends, ylim=ends, aspect="equal")
    axes.set(xlabel="Textbook ILC" + unit, ylabel=name_of(study) + unit)
    return figure


def training(history: list[Json]) -> Figure:
    figure, (axes,) = side_by_side(1)
    steps = [row["step"] for row in history]
    for key, colour in [("training", PLAIN), ("validation", OURS)]:
        axes.plot(steps, [row[key] for row in history], "o-", ms=3, color=colour, label=key)
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.legend(frameon=False)
    return figure

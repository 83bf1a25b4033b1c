"""The report's figures. They use no pyplot, so they need no display and leave no state."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray

from skysift import _core
from skysift.geometry import Geometry, Json, Map
from skysift.power.bandpowers import Spectra
from skysift.report.projection import close_view, coordinates, position_of, to_image
from skysift.report.study import Study, centres, inside

OURS, PLAIN, TRUTH, OTHER = "#0072b2", "#d55e00", "#222222", "#009e73"


class Panel(NamedTuple):
    title: str
    geometry: Geometry
    flat: Map
    unit: str
    limit: float | None = None
    mask: Map | None = None  # what is inside sets the colours
    around: int | None = None  # the entry of the map to show a close view of

    def image(self, flat: Map) -> Map:
        if self.around is None:
            return to_image(self.geometry, flat)
        return close_view(self.geometry, flat, self.around)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()


def limit_of(flat: Map, mask: Map | None) -> float:
    """The end of a colour scale that most pixels inside a mask fit in; the rest may saturate."""
    flat = inside(flat, mask)
    some = flat[:: 1 + flat.size // 100003]
    some = some[np.isfinite(some)]
    if some.size == 0:
        return 1
    most, nearly_all = np.percentile(np.abs(some - np.median(some)), [80, 99])
    return float(min(4 * most, nearly_all) or nearly_all or 1)


def annotate(axes: Axes, panel: Panel) -> None:
    """Outlines the mask, and marks the coordinates in degrees where they are known."""
    if panel.mask is not None and ((mask := panel.image(panel.mask)) <= 0.5).any():
        axes.contour(mask, [0.5], colors=TRUTH, linewidths=0.4)
    ticks = coordinates(panel.geometry) if panel.around is None else None
    if ticks is None:
        axes.set_axis_off()
        return
    for axis, (places, degrees) in zip((axes.xaxis, axes.yaxis), ticks, strict=True):
        axis.set_ticks(places, [f"{round(one, 1) + 0:g}°" for one in degrees], fontsize=7)
    axes.set_frame_on(False)


def draw_maps(panels: Sequence[Panel], columns: int) -> Figure:
    images = [panel.image(panel.flat) for panel in panels]
    aspect = min(max(images[0].shape[0] / images[0].shape[1], 0.3), 1.5)
    rows, side = math.ceil(len(panels) / columns), min(11 / columns, 4.5)
    figure = Figure((side * columns, rows * (0.78 * side * aspect + 0.4)), layout="constrained")
    colours = colormaps["RdBu_r"].with_extremes(bad="#e8e8e8")
    for i, (panel, image) in enumerate(zip(panels, images, strict=True)):
        axes = figure.add_subplot(rows, columns, i + 1)
        limit = panel.limit or limit_of(panel.flat, panel.mask)
        values = inside(panel.flat, panel.mask)
        centred = image - (np.nanmedian(values) if np.isfinite(values).any() else 0)
        shown = axes.imshow(centred, colours, vmin=-limit, vmax=limit, origin="lower")
        axes.set_title(panel.title, fontsize=10, parse_math=False)
        annotate(axes, panel)
        bar = figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
        bar.ax.tick_params(labelsize=8)
        bar.set_label(panel.unit.replace("uK_CMB", "µK"), fontsize=8, labelpad=1)
    return figure


def input_panels(study: Study) -> list[Panel]:
    sky, panels = study.cases[0].sky, []
    for channel, geometry in zip(sky._native.channels, sky._geometries, strict=True):
        t, q = channel.maps.t, channel.maps.q
        flat = q if t is None else t
        assert flat is not None
        title = channel.name[:32] if channel.is_template else f"{channel.freq_ghz:.4g} GHz"
        unit = "" if channel.is_template else "uK_CMB"
        mask = study.mask if str(geometry.grid) == str(study.geometry.grid) else None
        title += ", Q" * (t is None)
        panels.append(Panel(title, geometry, flat * channel.to_uk, unit, None, mask))
    return panels


def inputs(study: Study) -> Figure:
    panels = input_panels(study)
    return draw_maps(panels, min(len(panels), 3 if study.geometry.grid.nside else 4))


def name_of(study: Study) -> str:
    return "Cleaned" if study.cleaned else "This ILC"


def main_panel(study: Study) -> Figure:
    """An input, the two estimates and their difference; and with the truth, what each leaves."""
    case, name, channels = study.cases[0], name_of(study), input_panels(study)

    def panel(title: str, flat: Map, limit: float | None = None) -> Panel:
        return Panel(title, study.geometry, flat, study.unit, limit, study.mask)

    source = channels[-1]._replace(title="Input, " + channels[-1].title)
    signal = limit_of(case.map, study.mask)
    ours = panel(name, case.map, signal)
    top, bottom = [source, ours], []
    # The estimate's own error sets the scale, so that a far worse textbook ILC cannot hide it.
    error = None if case.truth is None else limit_of(case.map - case.truth, study.mask)
    if case.plain is not None:
        top.insert(1, panel("Textbook ILC", case.plain, signal))
        title = "Correction: textbook − cleaned" if study.cleaned else "Textbook − this ILC"
        bottom.append(panel(title, case.plain - case.map))
    if case.truth is not None:
        for title, flat in [("Textbook ILC", case.plain), (name, case.map)]:
            if flat is not None:
                bottom.append(panel(f"{title} − truth", flat - case.truth, error))
    panels = top + bottom
    return draw_maps(panels, 3 if len(panels) != 4 else 2 if study.geometry.grid.nside else 4)


def close_views(study: Study) -> Figure:
    """Around the worst pixel inside the mask, and around an ordinary one."""
    case, name = study.cases[0], name_of(study)
    signal = limit_of(case.map, study.mask)
    maps: list[tuple[str, Map, float | None]] = [(name, case.map, signal)]
    if case.plain is not None:
        maps.append(("Textbook ILC", case.plain, signal))
    if case.truth is not None:
        maps.append((f"{name} − truth", case.map - case.truth, None))
    elif case.plain is not None:
        maps.append(("Their difference", case.plain - case.map, None))
    judged = case.map if case.truth is None else case.map - case.truth
    counted = inside(np.arange(judged.size), study.mask)
    counted = counted[np.isfinite(judged[counted])]
    worst = counted[np.abs(judged[counted] - np.median(judged[counted])).argmax()]
    panels = []
    for index in (int(worst), int(np.random.default_rng(0).choice(counted))):
        position = position_of(study.geometry, index)
        where = ", at ({:.1f}°, {:.1f}°)".format(*position) if position else ""
        for title, flat, limit in maps:
            panels.append(
                Panel(title + where, study.geometry, flat, study.unit, limit, study.mask, index)
            )
    return draw_maps(panels, max(len(maps), 2))


def weight_maps(study: Study, findings: Json) -> Figure | None:
    """Of the three channels that count most, in up to three of the bands whose weights vary."""
    record, grid = study.estimates[0].weights._record, study.geometry.grid
    names = [panel.title.removesuffix(", Q") for panel in input_panels(study)]
    regions = findings.get("domain") == "regions"
    bands = findings["bands"][: 1 if regions else None]
    panels: list[Panel] = []
    for j in sorted({len(bands) * k // 6 for k in (1, 3, 5)}):
        maps = _core.weight_maps(record, j, grid)[: len(names)]  # the fit may add channels
        sizes = [np.nanmean(np.abs(inside(one, study.mask))) for one in maps]
        scale = f", ℓ ≈ {bands[j]['ell']:.0f}" * (len(bands) > 1)
        for i in sorted(np.argsort(sizes)[-3:]):
            title = f"{names[i]}{scale}, about {np.nanmedian(inside(maps[i], study.mask)):.3g}"
            flat = np.where(np.isnan(study.cases[0].map), np.float32(np.nan), maps[i])
            panels.append(Panel(title, study.geometry, flat, "", None, study.mask))
    return draw_maps(panels, min(len(names), 3)) if panels else None


def charts(count: int) -> tuple[Figure, list[Axes]]:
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
    figure, (left, *others) = charts(2 if any(errors) else 1)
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
    figure, (left, right) = charts(2)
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
    figure, (axes,) = charts(1)
    bands = study.compare("map", "plain" if study.compared else "map")["bands"]
    if study.compared:
        plot_power(axes, bands, "truth", "Textbook ILC", color=PLAIN)
        plot_power(axes, bands, "residual", "Their difference", color=OTHER, ls=":")
    plot_power(axes, bands, "auto", name_of(study), color=OURS, ls="--")
    finish_spectra(axes, study.unit)
    return figure


def noise(study: Study) -> Figure:
    assert study.noise is not None and study.variance is not None
    figure, (left, right) = charts(2)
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
    figure, (left, right) = charts(2)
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
    figure, (axes,) = charts(1)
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
    figure, (axes,) = charts(1)
    for scores in study.injections:
        plot_transfer(axes, scores["bands"], 0.02, lw=0.8)
    return figure


def against_truth(study: Study, scores: Json) -> Figure:
    figure, (left, right) = charts(2)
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
    figure, (axes,) = charts(1)
    theirs, ours = scores["ilc_errors"], scores["errors"]
    unit = ", µK" * bool(study.unit)
    ends = [0, 1.1 * max(theirs + ours)]
    axes.plot(ends, ends, color=TRUTH, lw=0.7)
    axes.scatter(theirs, ours, 12, OURS, alpha=0.7)
    axes.set(xlim=ends, ylim=ends, aspect="equal")
    axes.set(xlabel="Textbook ILC" + unit, ylabel=name_of(study) + unit)
    return figure


def training(history: list[Json]) -> Figure:
    figure, (axes,) = charts(1)
    steps = [row["step"] for row in history]
    for key, colour in [("training", PLAIN), ("validation", OURS)]:
        axes.plot(steps, [row[key] for row in history], "o-", ms=3, color=colour, label=key)
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.legend(frameon=False)
    return figure

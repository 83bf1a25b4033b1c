"""The report's pictures of maps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skysift import _core
from skysift.geometry import Geometry, Json, Map
from skysift.report.figures import TRUTH, name_of
from skysift.report.projection import close_view, coordinates, position_of, to_image
from skysift.report.study import Study, inside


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

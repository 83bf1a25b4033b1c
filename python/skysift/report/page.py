"""The report's HTML. Whatever goes into the page goes through `tag`, which escapes it."""

import base64
import json
from collections.abc import Iterator
from html import escape

from matplotlib.figure import Figure

from skysift import format_scores
from skysift.report import charts, figures, maps
from skysift.report.checks import checks_of
from skysift.report.projection import ZOOM, needs_zoom
from skysift.report.study import Study

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
p { max-width: 48rem }
img { max-width: 100% }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1.5rem }
dt { color: #666 }
dd { margin: 0 }
mark { background: #d55e00; color: #fff; padding: 0 .4rem; margin-right: .5rem }
pre { font-size: 13px; background: #f6f6f6; padding: 1rem; overflow-x: auto }
blockquote { border-left: 4px solid #d55e00; margin: 1rem 0; padding-left: 1rem }
</style>"""


def tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def section(title: str, text: str, figure: Figure | bytes) -> str:
    png = figure if isinstance(figure, bytes) else figures.to_png(figure)
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return f'{tag("h2", title)}\n{tag("p", text)}\n<img alt="{escape(title)}" src="{source}">'


def summary(study: Study) -> str:
    settings, scores = study.settings, study.scores or {}
    rows = {
        "Made by": f"skysift {settings['skysift']} {settings['command']}",
        "Input": settings["input"],
        "Model": settings.get("model"),
        "Channels": ", ".join(study.cases[0].sky.names),
        "Grid": f"{study.count} patches, " * study.patches + str(study.geometry.grid),
        "Target": f"{settings['target']}, field {settings['field']}",
        "Deprojected": "; ".join(settings["deproject"]),
        "Beam": f"{study.estimates[0].beam_arcmin:.3g} arcmin",
    }
    if scores:
        rows["Error"] = f"{scores['error']:.3g} {scores['unit']} rms"
    if scores.get("gain"):
        rows["Gain"] = f"{scores['gain']:.2f} in error variance, over the textbook ILC"
    items = (tag("dt", key) + tag("dd", value) for key, value in rows.items() if value)
    return "<dl>\n" + "\n".join(items) + "\n</dl>"


def verdicts(study: Study) -> str:
    items = [
        f"{tag('dt', name)}<dd>{tag('mark', 'Look closely') * (not passed)}{escape(finding)}</dd>"
        for name, finding, passed in checks_of(study)
    ]
    return "\n".join([tag("h2", "Checks"), "<dl>", *items, "</dl>"]) if items else ""


def fit_sections(study: Study) -> Iterator[str]:
    findings = study.cases[0].findings
    if not findings.get("bands"):
        return
    text = "The first patch. " * study.patches + "Each channel's weight, averaged over the map."
    if "deprojected" in findings:
        text += " The CIB follows y closely here, so the weights null it."
    yield section("Weights by band", text, charts.weights(study, findings))
    if figure := maps.weight_maps(study, findings):
        text = (
            "How the largest weights vary about their medians, on large, middle and small scales."
        )
        yield section("Maps of the weights", "The first patch. " * study.patches + text, figure)
    if "guard" in findings["bands"][0]:
        text = (
            "The network's estimate joins the ILC as one more channel. Its weight is near 1 where "
            "the data bear it out, and near 0 where they do not. Shading shows its range over the map."
        )
        if (distance := findings.get("distance_from_training")) is not None:
            text += (
                f" This sky lies {distance:.2f} from the training skies, in units of their scatter."
            )
        yield section("The guard", text, charts.guard(study, findings))


def split_sections(study: Study) -> Iterator[str]:
    if study.noise is not None:
        text = "From the splits: the noise in each band, with the beam left in, and in each pixel."
        yield section("Noise", text, charts.noise(study))
    if (found := study.bandpowers) is None:
        return
    yield section(
        "Bandpowers and null test",
        "Free of noise bias, the mask and the beam. The null spectrum is that of the map with the "
        "difference of its splits, which is zero if they share their signal and their depth.",
        charts.bandpowers(found, study.unit),
    )
    if fit := found.fit:
        cautious = fit.get("cautious")
        more = cautious and (
            " A more cautious template of the residual, used alone, gives r = "
            f"{cautious['r']:.4f} ± {cautious['sigma_r']:.4f}."
        )
        yield section(
            "The likelihood of r",
            f"r = {fit['r']:.4f} ± {fit['sigma_r']:.4f}, with the lensing amplitude and the "
            f"foreground residual free. The line is the 95% upper limit, {fit['r_95']:.4f}."
            + (more or ""),
            charts.likelihood(fit),
        )


def truth_sections(study: Study) -> Iterator[str]:
    if study.scores is None:
        return
    yield section(
        "Spectra against the truth",
        "An estimate that preserves the signal has a cross spectrum with the truth that equals the "
        "truth's own. Their ratio is on the right.",
        charts.against_truth(study, study.scores),
    )
    yield tag("pre", format_scores(study.scores))
    if "ilc_errors" in study.scores:
        yield section(
            "Each patch's error",
            "The rms error of every patch. Those below the line are better than the textbook ILC.",
            charts.errors(study, study.scores),
        )


def sections(study: Study, panel: bytes) -> Iterator[str]:
    first = "The first patch. " * study.patches
    some = f"Over the first {len(study.cases)} patches. " * study.patches
    masked = " The colours and scores count only what lies inside the mask's outline."
    masked *= study.mask is not None
    yield section("Maps", first + "Each map is shown about its median." + masked, panel)
    if needs_zoom(study.geometry):
        worst = "largest error" if study.cases[0].truth is not None else "most extreme value"
        text = f"Squares of {ZOOM} pixels: first around the {worst} in the mask, then at random."
        yield section("Close views", first + text, maps.close_views(study))
    yield section("Input", first + "Every channel, at its own beam.", maps.inputs(study))
    yield from fit_sections(study)
    yield section(
        "Spectra",
        some + "Band powers inside any mask, with the beam left in.",
        charts.spectra(study),
    )
    yield from split_sections(study)
    if study.injections:
        polarized = study.settings["field"] != "T" and not study.patches
        edges = " On a cut sky, the modes that could be either E or B count as lost." * polarized
        yield section(
            "Injection test",
            f"{some}A known signal was added to every channel, and the frozen weights were applied "
            "again. This cannot show signal that was lost in fitting the weights, or to wrong gains "
            "or beams." + edges,
            charts.injection(study),
        )
    yield from truth_sections(study)
    if history := study.settings.get("training", {}).get("history"):
        yield section("Training", "The loss as the model was trained.", charts.training(history))


def render(study: Study, panel: bytes) -> str:
    title = f"skysift: {study.output.name}"
    parts = [HEAD, tag("title", title), tag("h1", title), summary(study)]
    parts += [tag("blockquote", note) for note in dict.fromkeys(study.notes)]
    parts += [verdicts(study), *sections(study, panel)]
    settings = tag("pre", json.dumps(study.settings, indent=2, ensure_ascii=False))
    parts.append(f"<details>{tag('summary', 'All the settings')}{settings}</details>\n</html>\n")
    return "\n".join(parts)

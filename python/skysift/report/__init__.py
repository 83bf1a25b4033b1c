"""One self-contained HTML page about an output of `ilc` or `clean`."""

from pathlib import Path

from skysift import _core
from skysift.geometry import File
from skysift.report import figures, maps, page
from skysift.report.study import Study


def write_report(output: File, html: File, truth: File | None, png: File | None) -> None:
    if Path(html).suffix.lower() in (".png", ".jpg", ".jpeg", ".pdf", ".svg"):
        raise _core.InputError(f"{html}: a report is HTML; use --png for a picture of the maps")
    settings = Study.settings_of(output)
    read = [output, *(entry["path"] for entry in settings["files"])]
    outputs = [html] if png is None else [html, png]
    _core.check_outputs(outputs, read if truth is None else [*read, truth])
    study = Study(Path(output), settings, truth)
    panel = figures.to_png(maps.main_panel(study))
    text = page.render(study, panel)
    if png is not None:
        _core.write_bytes(png, panel)
    _core.write_bytes(html, text.encode(errors="replace"))

"""What the report's figures share. They use no pyplot, so they need no display and leave no state."""

import io

from matplotlib.figure import Figure

from skysift.report.study import Study

OURS, PLAIN, TRUTH, OTHER = "#0072b2", "#d55e00", "#222222", "#009e73"


def name_of(study: Study) -> str:
    return "Cleaned" if study.cleaned else "This ILC"


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()

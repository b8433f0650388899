"""What the charts share: their style, legends and labels, and saving."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from pgdrill.output.chart import INK, MUTED, PAPER, RULE, Chart
from pgdrill.system.text import printable

_STYLE = {
    "text.parse_math": False,  # a $ in a name stays a $
    "svg.fonttype": "none",
    "svg.hashsalt": "pgdrill",  # the same data gives the same file
    "font.size": 10,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "grid.color": RULE,
    "legend.frameon": False,
}
_PLOT_INCHES = 3.6
_LEGEND_ROW_INCHES = 0.22

LegendEntry = tuple[Artist, str]


@contextlib.contextmanager
def canvas(title: str, note: str, legend_rows: int, width: float = 13) -> Iterator[Figure]:
    """Yield a figure with its title, a note on how to read it, and room for a legend. Save it within the block."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG has the text, whatever fonts are here
        below = 0.75 + _LEGEND_ROW_INCHES * legend_rows
        height = _PLOT_INCHES + below + 1.05
        figure = Figure(figsize=(width, height))
        figure.subplots_adjust(left=0.9 / width, right=1 - 0.2 / width, bottom=below / height, top=1 - 1.05 / height)
        figure.text(0.2 / width, 1 - 0.3 / height, label(title, int(width * 9)), size=13, weight="bold")
        figure.text(0.2 / width, 1 - 0.55 / height, note, size=9, color=MUTED)
        yield figure


def label(text: str, limit: int = 40) -> str:
    shown = printable(text)
    return shown if len(shown) <= limit else f"{shown[: limit - 9]}\u2026{shown[-8:]}"


def save(figure: Figure, stem: str, title: str, legend: Sequence[LegendEntry], legend_columns: int) -> Chart:
    handles, texts = zip(*legend, strict=True)
    # The texts are set afterwards, because a legend drops labels that start with an underscore.
    drawn = figure.legend(handles, ["x"] * len(texts), loc="lower center", ncols=legend_columns, fontsize=9)
    for placeholder, text in zip(drawn.get_texts(), texts, strict=True):
        placeholder.set_text(text)
    svg, png = io.StringIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    figure.savefig(png, format="png", dpi=120, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return Chart(stem, title, svg.getvalue(), png.getvalue())

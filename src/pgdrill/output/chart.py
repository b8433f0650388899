"""A drawn chart, and the colours that charts and the report share. It does not import Matplotlib."""

from dataclasses import dataclass

INK, MUTED, RULE, PAPER = "#1c2128", "#59636e", "#e1e5ea", "#ffffff"

# Okabe and Ito's colours for colour-blind readers, with grey for black so that they show on dark pages too.
_BUILD_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c", "#c9bc1f")


@dataclass(frozen=True)
class Chart:
    stem: str  # of its files
    title: str
    svg: str
    png: bytes | None = None

    def files(self) -> dict[str, bytes | str]:
        contents = {"svg": self.svg, "png": self.png}
        return {f"charts/{self.stem}.{suffix}": content for suffix, content in contents.items() if content}


def build_colour(position: int) -> str:
    return _BUILD_COLOURS[position % len(_BUILD_COLOURS)]

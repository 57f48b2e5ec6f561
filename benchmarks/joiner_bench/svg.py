"""The marks that the charts are drawn with."""

from html import escape

# Middle tones on no background, so that one picture serves light and dark pages.
TEXT, JOINER, KARPENTER = "#747d88", "#2f81f7", "#d1741f"
BAR = 12


def picture(width: float, height: float, title: str, marks: list[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *marks, "</svg>\n"])


def bar(x: float, middle: float, length: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{middle - BAR / 2:.1f}" width="{length:.1f}" height="{BAR}"'
    return f'<rect {place} fill="{colour}"/>'


def line(x1: float, y1: float, x2: float, y2: float, opacity: float) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{TEXT}" stroke-opacity="{opacity}"/>'


def text(
    x: float,
    middle: float,
    words: str,
    colour: str = TEXT,
    anchor: str = "start",
    weight: str = "normal",
) -> str:
    style = f'fill="{colour}" text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{middle + 4:.1f}" {style}>{escape(words)}</text>'

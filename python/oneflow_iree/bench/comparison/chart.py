"""A benchmark's results as an SVG chart: for each case, a bar of each engine's speed."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, tostring

from oneflow_iree.bench.comparison.reports import milliseconds
from oneflow_iree.bench.comparison.results import Case, Results
from oneflow_iree.bench.engines import ENGINES, OURS

_WIDTH, _LINE, _MARGIN = 760, 20, 12
_BARS_START, _LONGEST_BAR = 150, 500
_OUR_COLOUR, _PEER_COLOUR = "#1f6feb", "#9aa4b0"


def chart_svg(results: Results) -> str:
    lines = 1 + sum(len(case.engines) + 1.5 for case in results.cases)
    size = {"width": str(_WIDTH), "height": f"{lines * _LINE + _MARGIN:g}"}
    font = {"font-family": "sans-serif", "font-size": "13"}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
    SubElement(svg, "rect", {**size, "fill": "white"})
    _text(svg, _MARGIN, _LINE, "Speed, as a share of the fastest engine's. Longer is better.")
    baseline = float(_LINE)
    for case in results.cases:
        _draw(svg, case, baseline + 1.5 * _LINE)
        baseline += (len(case.engines) + 1.5) * _LINE
    return tostring(svg, encoding="unicode") + "\n"


def _draw(svg: Element, case: Case, top: float) -> None:
    _text(svg, _MARGIN, top, case.name).set("font-weight", "bold")
    fastest = min((row.median for row in case.engines.values() if row.seconds), default=0)
    for line, (name, row) in enumerate(case.engines.items(), 1):
        baseline = top + line * _LINE
        length = _LONGEST_BAR * fastest / row.median if row.seconds else 0
        _text(svg, _MARGIN, baseline, ENGINES[name].title)
        place = {"x": str(_BARS_START), "y": f"{baseline - 12:g}", "height": "15"}
        colour = _OUR_COLOUR if name == OURS else _PEER_COLOUR
        SubElement(svg, "rect", {**place, "width": f"{length:.1f}", "fill": colour})
        label = f"{milliseconds(row.median)} ms" if row.seconds else row.problem.partition(":")[0]
        _text(svg, _BARS_START + length + 6, baseline, label)


def _text(svg: Element, x: float, y: float, text: str) -> Element:
    element = SubElement(svg, "text", x=f"{x:.1f}", y=f"{y:g}")
    element.text = "".join(character for character in text if character.isprintable())
    return element

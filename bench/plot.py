"""Draws the table of targets in docs/benchmarks.md, as docs/benchmarks.svg."""

import math
import re
from html import escape

from .measure import ROOT

LEFT, DECADE, ROW = 400, 140, 20
STYLE = """text { font: 12px sans-serif; fill: #222 } .grid { stroke: #ccc }
.met { stroke: #1f77b4 } .missed { stroke: #d95f02 }
.met, .missed { stroke-width: 8; stroke-linecap: round }"""


def across(ratio: float) -> int:
    return round(LEFT + DECADE * math.log10(min(ratio, 1000) / 0.5))


def run() -> None:
    text = (ROOT / "docs/benchmarks.md").read_text()
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+)× \| ([\d.]+)(?:–([\d.]+))?× \|", text, re.M)
    bottom = ROW * (len(rows) + 2)
    marks = [
        "<text x='10' y='18'>Times better than the peer. A black tick is the target; orange misses it.</text>"
    ]
    for ratio in [1, 2, 5, 10, 100, 1000]:
        marks.append(f"<path class='grid' d='M{across(ratio)} 28V{bottom - 8}'/>")
        marks.append(f"<text x='{across(ratio)}' y='{bottom + 6}' text-anchor='middle'>{ratio}×</text>")
    for index, (name, target, least, most) in enumerate(rows):
        down, result = ROW * (index + 2), "met" if float(least) >= float(target) else "missed"
        marks.append(
            f"<text x='{LEFT - 10}' y='{down + 4}' text-anchor='end'>{escape(name.replace('`', ''))}</text>"
        )
        marks.append(
            f"<path class='{result}' d='M{across(float(least))} {down}H{across(float(most or least))}'/>"
        )
        marks.append(f"<path stroke='#000' stroke-width='2' d='M{across(float(target))} {down - 7}v14'/>")
    head = f"<svg xmlns='http://www.w3.org/2000/svg' width='{across(1000) + 30}' height='{bottom + 16}'>"
    lines = [
        head,
        f"<style>{STYLE}</style>",
        "<rect width='100%' height='100%' fill='#fff'/>",
        *marks,
        "</svg>\n",
    ]
    (ROOT / "docs/benchmarks.svg").write_text("\n".join(lines))

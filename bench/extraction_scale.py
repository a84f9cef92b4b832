"""Learning, extracting and comparing on made-up pages, each at two sizes that are ten times apart."""

import time
from collections.abc import Callable
from typing import Any

from selectolax.lexbor import LexborHTMLParser

import crawlcache

from .measure import beside, print_table

URL = "https://shop.example/"
# A schema, a page, its first records, and the CSS with which the peer finds the records and the fields.
Case = tuple[dict[str, Any], str, list[dict[str, Any]], str, list[str]]


def article(size: int) -> Case:
    text = "".join(
        f"<div class=part><p>Line {n} has <a href=/{n}>a link</a> in it.</p></div>" for n in range(size)
    )
    html = f"<title>Shop</title><main><h1>Dune</h1><p class=price>$9.99</p>{text}</main>"
    return {"title": str, "price": float}, html, [{"title": "Dune", "price": 9.99}], "main", ["h1", "p.price"]


def cards(size: int) -> Case:
    rows = [{"title": f"Book {n}x", "price": n + 0.5} for n in range(size)]
    card = "<li class=card><h3><a href=/p>{title}</a></h3><p class=price>${price}</p></li>"
    html = f"<h1>All</h1><ul id=all>{''.join(card.format(**row) for row in rows)}</ul>"
    return {"title": str, "price": float}, html, rows[:3], "li.card", ["h3", "p.price"]


def table(size: int) -> Case:
    """Every tenth column is a field."""
    name = {n: "".join(chr(97 + int(digit)) for digit in f"{n:03}") + "um" for n in range(size)}
    head = "".join(f"<th>{name[n]}" for n in range(size))
    body = "".join("<tr>" + "".join(f"<td>r{row}c{n}" for n in range(size)) for row in range(100))
    wanted = range(9, size, 10)
    rows = [{name[n]: f"r{row}c{n}" for n in wanted} for row in range(3)]
    html = f"<table id=all><thead><tr>{head}</thead><tbody>{body}</tbody></table>"
    return dict.fromkeys(rows[0], str), html, rows, "tbody tr", [f"td:nth-child({n + 1})" for n in wanted]


def milliseconds(work: Callable[[], object]) -> float:
    """CPU time for one call, of as many as fit in a fifth of a second."""
    start, calls = time.process_time(), 0
    while not calls or time.process_time() - start < 0.2:
        work()
        calls += 1
    return (time.process_time() - start) / calls * 1000


def one_page(name: str, case: Case) -> list[str]:
    schema, html, records, scope, fields = case
    extractor = crawlcache.Extractor("memory:", schema)
    learning = milliseconds(lambda: extractor.learn(URL, html, records))
    assert extractor.extract(URL, html)[: len(records)] == records
    ours = milliseconds(lambda: extractor.extract(URL, html))

    def peer() -> object:
        scopes = LexborHTMLParser(html).css(scope)
        return [node.text() for each in scopes for node in map(each.css_first, fields) if node]

    return [
        f"{name}, {len(html) / 1000:,.1f} kB",
        f"{learning:.2f}",
        f"{ours:.3f}",
        beside(ours, milliseconds(peer)),
    ]


def templates(count: int) -> list[str]:
    def page(n: int) -> str:
        name = "".join(chr(97 + int(digit)) for digit in f"{n:03}")
        frame = "".join(f"<{'section' if bit == '1' else 'div'} class=in-{name}>" for bit in f"{n:08b}"[3:])
        outer = "".join(f"<{tag}>" for bit, tag in enumerate(("article", "form", "main"), 5) if n >> bit & 1)
        return f"{outer}{frame}<p class=price-{name}>${n}.50"

    extractor, start = crawlcache.Extractor("memory:", {"price": float}), time.process_time()
    for n in range(count):
        extractor.learn(URL, page(n), {"price": n + 0.5})
    learning = (time.process_time() - start) / count * 1000
    assert [extractor.extract(URL, page(n)) for n in range(count)] == [
        [{"price": n + 0.5}] for n in range(count)
    ]
    ours = milliseconds(lambda: [extractor.extract(URL, page(n)) for n in range(count)]) / count
    return [f"One of {count} templates", f"{learning:.2f}", f"{ours:.3f}", ""]


def run() -> None:
    rows = [one_page("Article", article(size)) for size in (2, 27_000, 270_000)]
    rows += [one_page(f"{size:,} records", cards(size)) for size in (1000, 10_000)]
    rows += [one_page(f"{size} columns", table(size)) for size in (50, 500)]
    rows += map(templates, (20, 200))
    print_table("Extraction by size: CPU ms", ["Page", "Learning", "Extracting", "selectolax"], rows)

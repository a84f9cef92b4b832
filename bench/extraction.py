"""The selector layer on saved pages: accuracy, calls, refusals, and speed beside lxml and selectolax.

The labels stand in for the LLM, so a real model's own mistakes come on top.
"""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import mean
from typing import Any

import lxml.html
import xxhash
from lxml.cssselect import CSSSelector
from selectolax.lexbor import LexborHTMLParser

import crawlcache

from .labelled import Page, Score, Site, halves
from .measure import beside, print_table
from .saved_pages import saved_sites

LONG = 100
TRIALS = 3
BLOCK_PAGES = [
    "<html><head><title>Access Denied</title></head><body><h1>Access Denied</h1><p>Reference #18.2d35",
    "<html><head><title>404 Not Found</title></head><body><center><h1>404 Not Found</h1></center><hr>nginx",
    "<title>Robot Check</title><div class=container><h4>Type the characters</h4><form><input></form></div>",
]


def extract(extractor: crawlcache.Extractor, page: Page) -> list[Any]:
    with suppress(crawlcache.NoSelectors):
        return extractor.extract(page["url"], page["html"])
    return []


def taught(site: Site, examples: list[Page], location: str = "memory:") -> crawlcache.Extractor:
    extractor = crawlcache.Extractor(location, site.schema)
    for page in examples:
        with suppress(crawlcache.InputError):
            extractor.learn(page["url"], page["html"], site.example(page))
    return extractor


def trials(site: Site, count: int) -> Iterator[tuple[crawlcache.Extractor, list[Page]]]:
    """Extractors that have learned from different pages, each with the pages that it has not seen."""
    count = min(count, len(site.pages) - 1)
    for trial in range(TRIALS):
        start = trial * len(site.pages) // TRIALS
        pages = site.pages[start:] + site.pages[:start]
        yield taught(site, pages[:count]), pages[count:]


def from_examples(site: Site, count: int) -> float:
    scores = (site.score(page, extract(it, page)) for it, pages in trials(site, count) for page in pages)
    return sum(scores, Score()).f1


def with_synthesis(site: Site) -> list[tuple[bool, Score]]:
    """For each page in turn, whether it cost a call, and its score."""
    examples = {page["html"]: site.example(page) for page in site.pages}
    extractor = crawlcache.Extractor("memory:", site.schema, synthesize=lambda asked: examples[asked.html])
    outcomes = []
    for page in site.pages:
        calls = extractor.stats()["llm_calls"]
        score = site.score(page, extract(extractor, page))
        outcomes.append((extractor.stats()["llm_calls"] > calls, score))
    return outcomes


def strangers_accepted(site: Site, sites: list[Site]) -> list[bool]:
    """Block pages and other sites' pages, served as this site's."""
    strangers = BLOCK_PAGES + [other.pages[0]["html"] for other in sites if other is not site]
    extractors = [taught(site, site.pages[:count]) for count in (1, 3)]
    return [bool(extract(it, site.pages[0] | {"html": html})) for it in extractors for html in strangers]


def accuracy(group: list[Site], sites: list[Site]) -> list[str]:
    long = [page for site in group if len(site.pages) >= LONG for page in with_synthesis(site)]
    short = [page for site in group if len(site.pages) < LONG for page in with_synthesis(site)]
    reused = [score.wrong > 0 for was_asked, score in short if not was_asked and score.right + score.wrong]
    accepted = [each for site in group for each in strangers_accepted(site, sites)]
    return [
        str(len(group)),
        *(f"{mean(from_examples(site, count) for site in group):.3f}" for count in (3, 1)),
        f"{100 * mean(was_asked for was_asked, _ in long):.1f}" if long else "",
        f"{sum((score for _, score in long), Score()).f1:.3f}" if long else "",
        f"{sum(reused)} of {len(reused)}" if short else "",
        f"{sum(accepted)} of {len(accepted)}",
    ]


def lxml_skeleton_hash(html: str) -> str:
    parts: list[str] = []
    for event, element in lxml.etree.iterwalk(lxml.html.fromstring(html), events=("start", "end")):
        if isinstance(element.tag, str):
            parts.append(f"<{element.tag}>" if event == "start" else f"</{element.tag}>")
    return xxhash.xxh64("".join(parts).encode()).hexdigest()


def milliseconds(pages: list[Page], *works: Callable[[Page], object]) -> list[float]:
    """Each one's CPU time for a page, in the best of five rounds, which they take in turn.

    Each string is new, as a download's is.
    """
    best = [float("inf")] * len(works)
    for _ in range(5):
        for index, work in enumerate(works):
            copies = [page | {"html": page["html"].encode().decode()} for page in pages]
            start = time.process_time()
            for page in copies:
                work(page)
            best[index] = min(best[index], (time.process_time() - start) / len(pages) * 1000)
    return best


def speed(site: Site, folder: str) -> list[str]:
    """The peers run only the CSS of each field's first selector; ours runs the whole set and its checks."""
    pages = (site.pages * 5)[:50]
    extractor = taught(site, pages[:3], folder)
    learned = crawlcache.SelectorSets(extractor.cache).list()[0].set
    fields, records = learned["fields"].values(), learned.get("records", "").split(" |")[0]
    firsts = [field["selectors"][0] for field in fields if field["selectors"]]
    plain = [re.sub(r':text-is\(".*?"\)|(::| \|).*', "", selector) for selector in firsts]
    compiled, select_records = [CSSSelector(css) for css in plain], CSSSelector(records or "html")

    def with_lxml(page: Page) -> object:
        tree = lxml.html.fromstring(page["html"])
        scopes = select_records(tree) if records else [tree]
        return [node.text_content() for scope in scopes for select in compiled for node in select(scope)[:1]]

    def with_selectolax(page: Page) -> object:
        tree = LexborHTMLParser(page["html"])
        scopes = tree.css(records) if records else [tree]
        return [node.text() for scope in scopes for node in map(scope.css_first, plain) if node]

    ours, *peers, hashing, lxml_hashing = milliseconds(
        pages,
        lambda page: extract(extractor, page),
        with_lxml,
        with_selectolax,
        lambda page: crawlcache.dom_skeleton_hash(page["html"]),
        lambda page: lxml_skeleton_hash(page["html"]),
    )
    extractor.cache.close()
    return [
        f"{site.name}, {mean(len(page['html']) for page in pages) / 1000:.0f} kB",
        f"{ours:.2f}",
        *(beside(ours, peer) for peer in peers),
        f"{hashing:.2f}",
        beside(hashing, lxml_hashing),
    ]


def run() -> None:
    sites = [Site(name, pages) for name, pages in saved_sites().items()]
    if not sites:
        return
    columns = ["Labels", "Sites", "F1, 3 examples", "F1, 1 example", "Long sites: calls per 100 pages"]
    columns += ["Long sites: F1", "Short sites: reused pages with a wrong value", "Other templates accepted"]
    rows = ([name, *accuracy(group, sites)] for name, group in halves(sites).items())
    print_table("Extraction: accuracy", columns, rows)
    columns = ["Site", "Extracting", "lxml", "selectolax", "dom_skeleton_hash", "With lxml"]
    timed = (site for site in sites if len(site.pages) >= LONG or site.is_list)
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Extraction: CPU ms for a page", columns, (speed(site, f"{folder}/{site.name}") for site in timed)
        )

"""Extraction on public sets, which are kept outside the project. Each has a part to tune on and one held out.

`$CRAWLCACHE_SETS` holds `products/dataset` from scrapinghub/product-extraction-benchmark,
`price-parser/test_price_parsing.py` from scrapinghub/price-parser, and `swde/{testset,groundtruth}` from
AnLiGentile/WREN.
"""

import ast
import gzip
import html
import json
import os
import random
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

import lxml.html

import crawlcache

from .labelled import Page, Score, Site, fold
from .measure import ROOT, print_table
from .saved_pages import saved_sites

SETS = Path(os.environ.get("CRAWLCACHE_SETS", ROOT.parent / "shared/data"))
PARTS = {"held out": 1, "tuned on": 0}
SWDE_PAGES = {"held out": range(1000, 2000), "tuned on": range(500)}
SWDE_SITES = ["booksamillion", "christianbook"]
SWDE_FIELDS = ["title", "author", "isbn_13", "publisher", "publication_date"]
SEEDS = 2
Answer = Callable[[Page], Any]


def extract(extractor: crawlcache.Extractor, url: str, page: str | bytes) -> list[Any]:
    with suppress(crawlcache.NoSelectors, crawlcache.InputError):
        return extractor.extract(url, page)
    return []


def scored(found: Any, labels: list[Any]) -> Score:
    is_right = found in labels
    return Score(int(is_right), int(found is not None and not is_right), int(bool(labels) and not is_right))


def figures(score: Score) -> list[str]:
    precision = score.right / max(score.right + score.wrong, 1)
    return [str(score.right + score.missed), f"{score.f1:.3f}", f"{precision:.3f}"]


def products(part: int) -> Iterator[tuple[str, dict[str, Any], bytes]]:
    for key, labels in json.loads((SETS / "products/dataset/ground-truth.json").read_text()).items():
        if int(key[0], 16) % 2 == part:
            yield key, labels, gzip.decompress((SETS / f"products/dataset/html/{key}.html.gz").read_bytes())


def product_rows(name: str) -> Iterator[list[str]]:
    """With no example. The other systems' answers are those that the benchmark publishes."""
    kinds: dict[str, tuple[str, type, Callable[[str], Any]]] = {
        "price": ("price", float, float),
        "availability": ("in_stock", bool, "InStock".__eq__),
        "sku": ("sku", str, str),
    }
    paths = sorted((SETS / "products/dataset/output").glob("*.json"))
    peers = [json.loads(path.read_text()) for path in paths]
    for label, (field, kind, convert) in kinds.items():
        ours, theirs = Score(), [Score() for _ in peers]
        for key, labels, page in products(PARTS[name]):
            wanted = [*map(convert, labels.get(label, []))]
            records = extract(crawlcache.Extractor("memory:", {field: kind}), labels["url"], page)
            ours += scored(records[0][field] if records else None, wanted)
            answers = (peer[key].get(label) for peer in peers)
            theirs = [
                sum + scored(it and convert(it), wanted) for sum, it in zip(theirs, answers, strict=True)
            ]
        yield [name, label, *figures(ours), *(f"{score.f1:.3f}" for score in theirs)]


def price_texts(part: int) -> dict[str, float]:
    tree = ast.parse((SETS / "price-parser/test_price_parsing.py").read_text())
    calls = (it for it in ast.walk(tree) if isinstance(it, ast.Call) and ast.unparse(it.func) == "Example")
    pairs = ((call.args[1], call.args[4]) for call in calls)
    plain = (
        (ast.literal_eval(text), ast.unparse(amount).removeprefix("Decimal").strip("(')"))
        for text, amount in pairs
    )
    texts = {text: float(amount) for text, amount in plain if text and amount != "None"}
    return {text: amount for text, amount in texts.items() if zlib.crc32(text.encode()) % 2 == part}


def price_page(text: str) -> str:
    return f"<div id=item><h1>Lamp</h1><p class=price>{html.escape(text)}</p><form></form></div>"


def price_after(examples: dict[str, float], text: str) -> float | None:
    extractor = crawlcache.Extractor("memory:", {"price": float})
    for number, (example, amount) in enumerate(examples.items()):
        with suppress(crawlcache.InputError):
            extractor.learn(f"https://shop.example/{number}", price_page(example), {"price": amount})
    records = extract(extractor, "https://shop.example/", price_page(text))
    return records[0]["price"] if records else None


def price_examples(text: str, amount: float) -> dict[str, dict[str, float]]:
    """Examples of three kinds, with the decimal mark that the text has."""
    digits = re.sub(r"[^\d.,]", "", text).strip(".,")
    is_comma = re.search(r",\d\d?$", digits) or (re.search(r"\.\d{3}$", digits) and amount >= 1000)
    spell = (lambda it: it.replace(".", ",")) if is_comma else str
    other = re.sub(r"\d(?:[\d.,' \xa0]*\d)?", spell("12.50"), text, count=1)
    return {
        "The same wording": {other: 12.5, spell("7.25"): 7.25},
        "Bare numbers": {spell("12.50"): 12.5, spell("7.25"): 7.25},
        "Dollars": {spell("$12.50"): 12.5, spell("$7.25"): 7.25},
    }


def price_rows(name: str) -> Iterator[list[str]]:
    counts: dict[str, Counter[str]] = {}
    for text, amount in price_texts(PARTS[name]).items():
        for kind, examples in price_examples(text, amount).items():
            found = price_after(examples, text)
            outcome = "refused" if found is None else "right" if found == amount else "wrong"
            counts.setdefault(kind, Counter())[outcome] += 1
    for kind, count in counts.items():
        yield [name, kind, *map(str, (count.total(), count["wrong"], count["refused"]))]


def swde_site(name: str, numbers: range) -> Site:
    labels = {}
    for field in SWDE_FIELDS:
        lines = (SETS / f"swde/groundtruth/book/book-{name}-{field}.txt").read_text("utf-8-sig").splitlines()
        cells = (line.split("\t") for line in lines[2:])
        labels[field] = {
            int(it[0]): [html.unescape(text) for text in it[2:] if text != "<NULL>"] for it in cells
        }
    pages = []
    for number in numbers:
        path = SETS / f"swde/testset/book/book-{name}-2000/{number:04}.htm"
        base, page = path.read_text("utf-8-sig").split(">", 1)
        expected = {field: labels[field][number] for field in SWDE_FIELDS}
        pages.append({"url": base.split('"')[1], "html": page, "expected": expected})
    return Site(name, pages)


def whole_site(site: Site, answer: Answer) -> tuple[Score, int, int]:
    """The score, the pages with a wrong value, and the calls and refusals."""
    pages = {page["html"]: page for page in site.pages}
    extractor = crawlcache.Extractor("memory:", site.schema, synthesize=lambda it: answer(pages[it.html]))
    total, off, costly = Score(), 0, 0
    for page in site.pages:
        calls = extractor.stats()["llm_calls"]
        records = extract(extractor, page["url"], page["html"])
        score = site.score(page, records)
        total, off = total + score, off + bool(records and score.wrong + score.missed)
        costly += not records or extractor.stats()["llm_calls"] > calls
    return total, off, costly


def erring(site: Site, seed: int) -> Answer:
    """In one answer of five, one value is another text of the page, from near the right one."""
    chance = random.Random(seed)

    def answer(page: Page) -> Any:
        record = site.example(page)
        if chance.random() < 0.2:
            field = chance.choice([*record])
            right = fold(record[field][0] if field in site.lists else record[field])
            nodes = lxml.html.fromstring(page["html"]).xpath("//body//text()[not(parent::script)]")
            texts = [text.strip() for text in nodes if 3 < len(fold(text)) < 80]
            at = next((at for at, text in enumerate(texts) if right in fold(text)), 0)
            wrong = chance.choice(
                [it for it in texts[max(at - 4, 0) : at + 5] if right not in fold(it)] or texts
            )
            record[field] = [wrong] if field in site.lists else wrong
        return record

    return answer


def swde_rows(name: str) -> Iterator[list[str]]:
    for site in (swde_site(each, SWDE_PAGES[name]) for each in SWDE_SITES):
        for model, answers in {
            "The labels": [site.example],
            "Errs on a fifth": [erring(site, it) for it in range(SEEDS)],
        }.items():
            runs = [whole_site(site, answer) for answer in answers]
            score, pages = sum((run[0] for run in runs), Score()), len(site.pages) * len(runs)
            shares = [
                score.wrong / max(score.right + score.wrong, 1),
                *(sum(run[at] for run in runs) / pages for at in (1, 2)),
            ]
            yield [name, site.name, model, f"{score.f1:.3f}", *(f"{100 * share:.2f}" for share in shares)]


def as_date(text: str) -> date | None:
    written = re.search(r"[A-Z][a-z]+ \d+, \d{4}", text)
    return datetime.strptime(written[0], "%B %d, %Y").date() if written else None


def typed_rows(saved: dict[str, list[Page]]) -> Iterator[list[str]]:
    """Labels as numbers and dates, after three examples."""

    def as_number(text: str) -> float | None:
        numbers = re.findall(r"\d[\d,]*(?:\.\d+)?", text)
        return float(numbers[0].replace(",", "")) if len(numbers) == 1 else None

    kinds: list[tuple[type, set[str], Callable[[str], Any]]] = [
        (float, {"price", "mileage", "length"}, as_number),
        (date, {"publication_date"}, as_date),
    ]
    for kind, fields, convert in kinds:
        total = Score()
        for name, pages in saved.items():
            for field in fields & {*pages[0]["expected"]} if not name.startswith("list-") else ():
                labelled = [(it, [*filter(None, map(convert, it["expected"][field]))]) for it in pages]
                labelled = [(page, values) for page, values in labelled if values]
                extractor = crawlcache.Extractor("memory:", {field: kind})
                for page, values in labelled[:3]:
                    with suppress(crawlcache.InputError):
                        extractor.learn(page["url"], page["html"], {field: values[0]})
                for page, values in labelled[3:]:
                    records = extract(extractor, page["url"], page["html"])
                    total += scored(records[0][field] if records else None, values)
        yield [kind.__name__, *figures(total)]


def run() -> None:
    if not all((SETS / name).is_dir() for name in ("products", "price-parser", "swde")):
        print(f"\nNo public sets in {SETS}; see bench/extraction_public.py.")
        return
    warnings.simplefilter("ignore", crawlcache.UnclearValue)
    tables: list[tuple[str, list[str], Callable[[str], Iterator[list[str]]]]] = [
        ("No example", ["Field", "Labels", "F1", "Precision", "Diffbot", "Zyte", "extruct"], product_rows),
        ("Price texts", ["Examples", "Texts", "Wrong", "Refused"], price_rows),
        (
            "Whole sites",
            ["Site", "Model", "F1", "Values wrong, %", "Pages off, %", "Calls and refusals, %"],
            swde_rows,
        ),
    ]
    for title, columns, rows in tables:
        print_table(f"Extraction: {title}", ["Part", *columns], (row for part in PARTS for row in rows(part)))
    print_table("Extraction: typed values", ["Type", "Labels", "F1", "Precision"], typed_rows(saved_sites()))

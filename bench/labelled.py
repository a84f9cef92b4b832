"""Saved pages with labels: their schemas, their examples, and the score of what was extracted."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import lxml.html

Page = dict[str, Any]
MODEL_LABELLED = {
    "auto-kbb",
    "book-ibooks",
    "course-findamasters",
    "list-bookstoscrape",
    "restaurant-michelin",
}
HAND_WRITTEN = {"list-amazon"}
# Several labels for one of these are forms of one value.
SINGLE = {"manufacturer", "model", "name", "title", "type", "website"}


def fold(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).lower()))


@dataclass
class Score:
    right: int = 0
    wrong: int = 0
    missed: int = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(self.right + other.right, self.wrong + other.wrong, self.missed + other.missed)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(2 * self.right + self.wrong + self.missed, 1)


class Site:
    def __init__(self, name: str, pages: list[Page]) -> None:
        self.name, self.pages, self.is_list = name, pages, name.startswith("list-")
        self.labels = (
            "model-labelled" if name in MODEL_LABELLED else "XPaths" if name in HAND_WRITTEN else "SWDE"
        )
        most = {
            field: max(len({*map(fold, page["expected"][field])}) for page in pages)
            for field in pages[0]["expected"]
        }
        self.lists = {field for field in most if most[field] > 1 and field not in SINGLE and not self.is_list}
        self.schema: dict[str, Any] = {
            field: list[str] if field in self.lists else str for field in most if most[field]
        }
        if self.is_list:
            counts = [{field: len(values) for field, values in page["expected"].items()} for page in pages]
            self.schema |= {
                field: str | None for each in counts for field in each if each[field] < each["title"]
            }

    def example(self, page: Page) -> Any:
        """The labels as a person would type them: without stray punctuation, and three records of a list."""
        values = {field: [text.strip(" :|,") for text in page["expected"][field]] for field in self.schema}
        if self.is_list:
            return first_records(page["html"], values)
        return {field: texts if field in self.lists else texts[0] for field, texts in values.items() if texts}

    def score(self, page: Page, records: list[dict[str, Any]], field: str | None = None) -> Score:
        """Of one field, or of all. A refused page has no records, so its values count as missed."""
        if field is None:
            return sum((self.score(page, records, field) for field in self.schema), Score())
        values = [record[field] for record in records if record[field]]
        found = Counter(
            map(fold, [item for items in values for item in items] if field in self.lists else values)
        )
        wanted = Counter(map(fold, page["expected"][field]))
        if not self.is_list:
            found, wanted = Counter(set(found)), Counter(set(wanted))
        right = (found & wanted).total()
        needed = wanted.total() if self.is_list or field in self.lists else min(wanted.total(), 1)
        return Score(right, found.total() - right, max(needed - right, 0))


def first_records(html: str, columns: dict[str, list[str]]) -> list[dict[str, str]]:
    """A shorter column has gaps, so each of its values goes to the title that it follows on the page."""
    records = [{"title": title} for title in columns["title"][:3]]
    texts = [fold(text) for text in lxml.html.fromstring(html).itertext()]
    for field, values in columns.items():
        has_gaps, left, start = len(values) < len(columns["title"]), values[:], 0
        for record, next_title in zip(records, columns["title"][1:], strict=False):
            if has_gaps:
                start = texts.index(fold(record["title"]), start) + 1
            if left and (
                not has_gaps or fold(left[0]) in texts[start : texts.index(fold(next_title), start)]
            ):
                record[field] = left.pop(0)
    return records


def halves(sites: list[Site]) -> dict[str, list[Site]]:
    """Of each kind of label, every other site by name is held out of tuning."""
    groups = {}
    for labels in sorted({site.labels for site in sites}):
        alike = [site for site in sites if site.labels == labels]
        groups |= {f"{labels}, held out": alike[1::2], f"{labels}, tuned on": alike[::2]}
    return {name: group for name, group in groups.items() if group}

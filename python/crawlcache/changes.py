"""What `Cache.changes`, `Cache.diff` and `Extractor.changes` return."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

if TYPE_CHECKING:
    from collections.abc import Iterable

    Names: TypeAlias = str | Iterable[str]

    class CrawlOptions(TypedDict, total=False):
        headers: dict[str, str]
        single_page: bool
        no_parent: bool
        follow_traps: bool
        include_regex: Names
        ignore_regex: Names
        ignore_robots_txt: bool
        max_visited_urls: int
        workers: int
        max_reqs_per_sec: float
        timeout: float
        retries: int
        proxy: str


@dataclass(frozen=True)
class Changes:
    """URLs, by what happened to them. True if any is new, changed or gone."""

    new: list[str]
    changed: list[str]
    gone: list[str]
    failed: list[str]
    details: dict[str, str]
    """By URL: why it failed or is gone, or what else there is to know."""
    unchanged: int
    unchecked: int
    is_first: bool
    """There was no earlier crawl to compare with."""
    is_complete: bool
    """No limit or failure cut the crawl short."""

    @classmethod
    def parse(cls, text: str) -> Changes:
        report = json.loads(text)
        kinds = ("new", "changed", "gone", "failed")
        return cls(
            **{kind: [page["url"] for page in report[kind]] for kind in kinds},
            details={
                page["url"]: page["detail"] for kind in kinds for page in report[kind] if page["detail"]
            },
            unchanged=report["unchanged"],
            unchecked=report["unchecked"],
            is_first=all(crawl["since"] is None for crawl in report["crawls"]),
            is_complete=report["complete"],
        )

    def __bool__(self) -> bool:
        return bool(self.new or self.changed or self.gone)


@dataclass(frozen=True)
class Diff:
    """True if the page reads differently. As text it has `[-removed-]` and `{+added+}` words."""

    removed: list[str]
    added: list[str]
    text: str
    is_first: bool
    """No earlier version is stored."""

    @classmethod
    def parse(cls, report_text: str, text: str) -> Diff:
        report = json.loads(report_text)
        removed, added = (
            [piece["text"].strip() for piece in report["pieces"] if piece["mark"] == mark]
            for mark in ("removed", "added")
        )
        return cls(removed, added, text, report["before"] is None)

    def __bool__(self) -> bool:
        return bool(self.removed or self.added)

    def __str__(self) -> str:
        return self.text


class FieldChange(NamedTuple):
    """In a nested list, `field` is as in `variants[M].price`."""

    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class RecordChange:
    """Values are as JSON has them."""

    url: str
    key: str
    record: dict[str, Any] | None
    """As it is, or last was. A failure has none."""
    fields: list[FieldChange]
    detail: str


@dataclass(frozen=True)
class RecordChanges:
    """Records, by what happened to them. True if any is new, changed or gone."""

    new: list[RecordChange]
    changed: list[RecordChange]
    gone: list[RecordChange]
    unclear: list[RecordChange]
    failed: list[RecordChange]
    unchanged: int
    unchecked: int
    is_first: bool
    """There was no earlier crawl to compare with."""

    @classmethod
    def parse(cls, text: str) -> RecordChanges:
        report = json.loads(text)
        kinds: dict[str, Any] = {kind: [] for kind in ("new", "changed", "gone", "unclear", "failed")}
        for each in report["records"]:
            each["fields"] = [FieldChange(**field) for field in each["fields"]]
            kinds[each.pop("change")].append(RecordChange(**each))
        counts = {name: report[name] for name in ("unchanged", "unchecked")}
        return cls(**kinds, **counts, is_first=report["since"] is None)

    def __bool__(self) -> bool:
        return bool(self.new or self.changed or self.gone)

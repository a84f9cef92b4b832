"""`Extractor`: records from pages, by selectors that are learned once for each layout."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from . import _native
from .cache import CacheLike, as_cache
from .errors import SettingError, UnclearValue
from .schemas import as_schema, records_as_json

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .cache import Duration
    from .changes import CrawlOptions, Names, RecordChanges


class Question(NamedTuple):
    """A page whose records `synthesize` is asked for. `text` is the page pruned, and `instructions` and
    `message` are what to send a chat model as the system and the user."""

    url: str
    html: str
    text: str
    instructions: str
    message: str


class ExtractorStats(TypedDict):
    """What one extractor has done in this process."""

    pages: int
    records: int
    refusals: int
    unclear: int
    llm_calls: int
    llm_calls_saved: int


class Records(list[Any]):
    """A page's records. For each, `unclear` says why an optional field was left out, by the field's name."""

    unclear: list[dict[str, str]]


class Llm:
    """A model behind an OpenAI-compatible API, whose base is `url`."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: Duration | None = None,
        context: int | None = None,
    ) -> None:
        self._native = _native.Llm(url, model, api_key, {"timeout": timeout, "context": context})
        self._again = partial(Llm, url, model, api_key=api_key, timeout=timeout, context=context)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()


class Extractor:
    """Extracts the records of one schema, from any site. `docs/extracting.md` has the options."""

    def __init__(
        self,
        cache: CacheLike,
        schema: Mapping[str, Any] | type,
        *,
        llm: Llm | None = None,
        synthesize: Callable[[Question], object] | None = None,
        budget: int = 100,
        ttl: Duration | None = None,
        max_html_size: int | str = "32MiB",
        max_html_depth: int = 512,
    ) -> None:
        options = {name: value for name, value in locals().items() if name not in ("self", "cache", "schema")}
        if llm is not None and synthesize is not None:
            raise SettingError("synthesize: give it or llm, not both")
        if synthesize is not None and not callable(synthesize):
            raise SettingError(f"synthesize: it must be a function, not {type(synthesize).__name__}")
        self.cache, self._schema = as_cache(cache), as_schema(schema)
        self._again = partial(Extractor, self.cache, schema, **options)
        teachers = {
            "llm": getattr(llm, "_native", llm),
            "synthesize": None if synthesize is None else partial(_ask, synthesize),
        }
        self._native = _native.Extractor(self.cache._native, self._schema.text, options | teachers)

    def learn(self, url: str, html: str | bytes, records: object) -> None:
        """Learns from a page and its record, or the first few of its list of records."""
        self._native.learn(str(url), html, records_as_json(records))

    def extract(self, url: str, html: str | bytes) -> Records:
        """The page's records: dicts, or instances of the model. Raises `NoSelectors` rather than guess."""
        found = json.loads(self._native.extract(str(url), html))
        unclear = [record.pop("_unclear", {}) for record in found]
        records = Records(map(self._schema.revive, found))
        records.unclear = unclear
        for notes in filter(None, unclear):
            for field, why in notes.items():
                warnings.warn(f"the field {field!r} is unclear: {why}", UnclearValue, stacklevel=2)
        return records

    def changes(self, url: str, *, key: Names = (), **crawl: Unpack[CrawlOptions]) -> RecordChanges:
        """Crawls from `url`, and compares the records with those of the crawl before."""
        from .changes import RecordChanges

        fields = [key] if isinstance(key, str) else [*key]
        return RecordChanges.parse(self._native.changes(str(url), fields, {**crawl}))

    def stats(self) -> ExtractorStats:
        stats: ExtractorStats = json.loads(self._native.stats())
        return stats

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()


def _ask(synthesize: Callable[[Question], object], *parts: str) -> str:
    return records_as_json(synthesize(Question(*parts)))


class StoredSet(NamedTuple):
    """How one template of a site is read. `examples` is `None` once the set has been edited."""

    id: str
    site: str
    schema: dict[str, str]
    examples: int | None
    changed_at: int
    set: dict[str, Any]


class SelectorSets:
    """The sets that a cache has learned."""

    def __init__(self, cache: CacheLike = None) -> None:
        self.cache = as_cache(cache)
        self._native = _native.SelectorSets(self.cache._native)

    def list(self, host: str | None = None) -> list[StoredSet]:
        return [StoredSet(**json.loads(each)) for each in self._native.learned(host)]

    def __iter__(self) -> Iterator[StoredSet]:
        return iter(self.list())

    def edit(self, id: str, set: Mapping[str, Any]) -> None:
        """Replaces a set's selectors. From then on no example changes it."""
        self._native.edit(id, records_as_json(set))

    def remove(self, id: str) -> None:
        self._native.remove(id)

    def clear(self, host: str | None = None) -> int:
        """Removes the sets of one host or of all, and returns how many that was."""
        return self._native.clear(host)

"""Python's types and pydantic models as the engine's schemas, and records to and from its JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from .errors import InputError, NoSelectors

# The types that JSON lacks.
_REVIVERS: dict[Any, Callable[[Any], Any]] = {
    date: date.fromisoformat,
    Decimal: lambda number: Decimal(str(number)),
}


class DictSchema:
    """Names with types, or a JSON Schema. Its records are dicts."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.text = json.dumps(dict(fields), default=_type_name)
        revivers = ((name, _reviver(kind)) for name, kind in fields.items())
        self._revivers = {name: revive for name, revive in revivers if revive}

    def revive(self, record: dict[str, Any]) -> Any:
        for name, revive in self._revivers.items():
            if (value := record[name]) is not None:
                record[name] = [*map(revive, value)] if isinstance(value, list) else revive(value)
        return record


class ModelSchema:
    """A pydantic model. Its records are instances."""

    def __init__(self, model: Any) -> None:
        schema = {"required": [], **model.model_json_schema()}
        self.text = json.dumps(schema)
        self._model, self._required = model, set(schema["required"])

    def revive(self, record: dict[str, Any]) -> Any:
        # A field that the page lacks takes its default.
        found = {name: value for name, value in record.items() if value is not None or name in self._required}
        try:
            return self._model.model_validate_json(json.dumps(found))
        except ValueError as error:
            raise NoSelectors(f"no selectors for this page: {error}") from error


def as_schema(schema: object) -> DictSchema | ModelSchema:
    if isinstance(schema, Mapping):
        return DictSchema(schema)
    if hasattr(schema, "model_json_schema"):
        return ModelSchema(schema)
    raise InputError(f"invalid schema: it must be a dict or a pydantic model, not {type(schema).__name__}")


def records_as_json(records: object) -> str:
    return json.dumps(records, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_unset=True)
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    return getattr(value, "value", None) or str(value)


def _type_name(kind: Any) -> str:
    """The engine's notation, which knows `str`, `int` and the like. It is the one to refuse the rest."""
    origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
    if origin in (Union, UnionType) and len(inner) == 1:
        return f"{_type_name(inner[0])}?"
    if origin is list and inner:
        return f"list[{_type_name(inner[0])}]"
    return kind.__name__ if origin is None and isinstance(kind, type) else str(kind)


def _reviver(kind: Any) -> Callable[[Any], Any] | None:
    inner = kind if isinstance(kind, list) else get_args(kind)
    return (
        _REVIVERS.get(kind)
        if isinstance(kind, type) and not inner
        else next(filter(None, map(_reviver, inner)), None)
    )

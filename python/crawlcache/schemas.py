"""Types, dataclasses and pydantic models as the engine's schemas, and records to and from its JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from functools import partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from .errors import InputError, NoSelectors

Reviver = Callable[[Any], Any]

# The types that JSON lacks.
_REVIVERS: dict[Any, Reviver] = {
    date: date.fromisoformat,
    Decimal: lambda number: Decimal(str(number)),
}


class PlainSchema:
    """Names with types, a JSON Schema, or a dataclass. Its records are dicts, or instances."""

    def __init__(self, fields: Any) -> None:
        try:
            self.text = json.dumps(_written(fields), default=str)
        except (RecursionError, NameError) as error:
            why = "it holds itself" if isinstance(error, RecursionError) else error
            raise InputError(f"invalid schema: {why}") from None
        self.revive = _reviver(fields) or (lambda record: record)


class ModelSchema:
    """A pydantic model. Its records are instances."""

    def __init__(self, model: Any) -> None:
        schema = model.model_json_schema()
        self._definitions = schema.get("$defs", {})
        for each in (schema, *self._definitions.values()):
            each.setdefault("required", [])
        self.text, self._model, self._schema = json.dumps(schema), model, schema

    def revive(self, record: dict[str, Any]) -> Any:
        try:
            return self._model.model_validate_json(json.dumps(self._found(record, self._schema)))
        except ValueError as error:
            raise NoSelectors(f"no selectors for this page: {error}") from error

    def _found(self, value: Any, schema: dict[str, Any]) -> Any:
        """Without the fields that the page lacks, so that they take their defaults."""
        if isinstance(value, list):
            return [self._found(item, schema) for item in value]
        if not isinstance(value, dict):
            return value
        while "properties" not in schema:
            named = self._definitions.get(schema.get("$ref", "").rpartition("/")[2])
            schema = named or schema.get("items") or schema["anyOf"][0]
        kept = (name for name in value if value[name] is not None or name in schema["required"])
        return {name: self._found(value[name], schema["properties"][name]) for name in kept}


def as_schema(schema: object) -> PlainSchema | ModelSchema:
    if hasattr(schema, "model_json_schema"):
        return ModelSchema(schema)
    if isinstance(schema, Mapping) or _is_dataclass(schema):
        return PlainSchema(schema)
    raise InputError(
        f"invalid schema: it must be a dict, a dataclass or a pydantic model, not {type(schema).__name__}"
    )


def records_as_json(records: object) -> str:
    return json.dumps(records, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_unset=True)
    if dataclasses.is_dataclass(value):
        # A default stands for a value that the page lacks, but either boolean is an answer.
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: own for field, own in given if own != field.default or isinstance(own, bool)}
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    return getattr(value, "value", None) or str(value)


def _is_dataclass(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def _fields(kind: Any) -> dict[str, tuple[Any, bool]]:
    """A dataclass's types, each with whether it has a default."""
    hints, missing = get_type_hints(kind), dataclasses.MISSING
    own = (field for field in dataclasses.fields(kind) if field.init)
    return {it.name: (hints[it.name], (it.default, it.default_factory) != (missing, missing)) for it in own}


def _written(kind: Any) -> Any:
    """The engine's notation, which knows `str`, `int` and the like. It is the one to refuse the rest."""
    origin, inner = get_origin(kind), [each for each in get_args(kind) if each is not NoneType]
    if _is_dataclass(kind):
        fields = _fields(kind).items()
        required = [name for name, (_, has_default) in fields if not has_default]
        return {
            "properties": {name: {"anyOf": [_written(it)]} for name, (it, _) in fields},
            "required": required,
        }
    if isinstance(kind, Mapping):
        return {name: _written(each) for name, each in kind.items()}
    if isinstance(kind, list):
        return [*map(_written, kind)]
    if origin in (Union, UnionType) and len(inner) == 1:
        own = _written(inner[0])
        return f"{own}?" if isinstance(own, str) else {"anyOf": [own, "null"]}
    if origin is list and inner:
        own = _written(inner[0])
        return f"list[{own}]" if isinstance(own, str) else [own]
    return kind.__name__ if origin is None and isinstance(kind, type) else kind


def _reviver(kind: Any) -> Reviver | None:
    """What makes one value of that type from JSON's, if they differ."""
    if _is_dataclass(kind):
        fields = _fields(kind)
        whole = _reviver({name: own for name, (own, _) in fields.items()}) or dict
        # A field that the page lacks takes its default.
        return lambda record: kind(
            **{
                name: value
                for name, value in whole(record).items()
                if value is not None or not fields[name][1]
            }
        )
    if isinstance(kind, Mapping):
        revivers = {name: revive for name, own in kind.items() if (revive := _reviver(own))}
        return partial(_revive_record, revivers) if revivers else None
    inner = kind if isinstance(kind, list) else get_args(kind)
    if isinstance(kind, type) and not inner:
        return _REVIVERS.get(kind)
    return next(filter(None, map(_reviver, inner)), None)


def _revive_record(revivers: dict[str, Reviver], record: dict[str, Any]) -> dict[str, Any]:
    for name, revive in revivers.items():
        if (value := record[name]) is not None:
            record[name] = [*map(revive, value)] if isinstance(value, list) else revive(value)
    return record

"""JSON Schemas in the small subset that Foxglove and Lichtblick parse.

They refuse a whole topic if one property lacks a plain `type`: they know no `$ref`, no `anyOf`, no null and no array of
arrays. Such properties are left out of the schema. The messages still hold them, and still fit it.
"""

from typing import Any

import msgspec
from msgspec import inspect

_PLAIN_TYPES = {
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "string",
}
Schema = dict[str, Any]


def viewer_schema(struct: type[msgspec.Struct]) -> bytes:
    """A struct's JSON Schema, without the properties that the viewers cannot parse."""
    return msgspec.json.encode(_schema(inspect.type_info(struct)))


def _schema(info: inspect.Type, is_never_null: bool = False) -> Schema | None:
    match info:
        case inspect.Metadata():
            schema = _schema(info.type, is_never_null)
            description = (info.extra_json_schema or {}).get("description")
            return schema | {"description": description} if schema and description else schema
        case inspect.StructType():
            # Such a struct leaves out a field that is None by default, and so never writes null for it.
            omits = info.cls.__struct_config__.omit_defaults
            fields = {field.encode_name: _schema(field.type, omits and field.default is None) for field in info.fields}
            return {"type": "object", "properties": {name: schema for name, schema in fields.items() if schema}}
        case inspect.DataclassType():
            fields = {field.encode_name: _schema(field.type) for field in info.fields}
            return {"type": "object", "properties": {name: schema for name, schema in fields.items() if schema}}
        case inspect.UnionType() if is_never_null and len(info.types) == 2:
            return _schema(next(each for each in info.types if not isinstance(each, inspect.NoneType)))
        case inspect.DictType():
            return {"type": "object", "properties": {}}
        case inspect.LiteralType():
            return {"type": "string" if isinstance(info.values[0], str) else "integer"}
        case inspect.CollectionType():
            return _array(_schema(info.item_type))
        case inspect.TupleType():
            first, *others = map(_schema, info.item_types)
            return _array(first) if all(other == first for other in others) else None
    return {"type": _PLAIN_TYPES[type(info)]} if type(info) in _PLAIN_TYPES else None


def _array(items: Schema | None) -> Schema | None:
    return {"type": "array", "items": items} if items and items["type"] != "array" else None

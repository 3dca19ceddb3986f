"""Saying what is wrong with a settings file or a request, and what would be right."""

import re

from msgspec import inspect

_PLAIN_WORDS = {
    "Object contains unknown field": "unknown {noun}",
    "Object missing required field": "missing {noun}",
    "Invalid enum value": "unknown value",
    "Expected": "expected",
    "`int`": "a whole number",
    "`int | null`": "a whole number",
    "`float`": "a number",
    "`str`": "text",
    "`str | null`": "text",
    "`bool`": "true or false",
    "`array`": "a list in [ ]",
    "`object`": "a table",
    "`$.": "`",
    "`$": "`",
}


def in_plain_words(error: Exception, kind: type, noun: str) -> str:
    """Reword msgspec's error on converting to `kind`, and list the valid choices. `noun` is the word for a field."""
    words = str(error)
    if words.startswith(("Object contains unknown field", "Invalid enum value")):
        shape = inspect.type_info(kind)
        for name in re.findall(r"\.(\w+)", words.partition(" - at ")[2]):
            shape = shape.type if isinstance(shape, inspect.Metadata) else shape
            shape = next((field.type for field in getattr(shape, "fields", ()) if field.encode_name == name), shape)
        if choices := _choices(shape):
            words += f"; choose from: {', '.join(choices)}"
    for jargon, plain in _PLAIN_WORDS.items():
        words = words.replace(jargon, plain.format(noun=noun))
    return words


def _choices(shape: inspect.Type) -> list[str]:
    match shape:
        case inspect.StructType(fields=fields):
            return [field.encode_name for field in fields]
        case inspect.LiteralType(values=values):
            return [str(value) for value in values]
        case inspect.UnionType(types=types):
            return [choice for inner in types for choice in _choices(inner)]
        case inspect.Metadata(type=inner) | inspect.CollectionType(item_type=inner) | inspect.DictType(key_type=inner):
            return _choices(inner)
    return []

"""The types of a kernel's arguments as JSON, so that it can be compiled for them before any data is at hand.

A number's type is its name, such as "int64". Any other type is a list that starts with its kind.
"""

import importlib
from typing import Any

import numba

# numba's stubs lack some of its types.
types: Any = numba.core.types


def describe(kind: Any) -> Any:
    """Return one of numba's types as JSON. A type that only another kernel can pass falls back to its `str`."""
    if isinstance(kind, types.NestedArray):
        return ["array in a record", describe(kind.dtype), kind.shape]
    if isinstance(kind, types.Array):
        return ["array", describe(kind.dtype), kind.ndim, kind.layout, not kind.mutable, kind.aligned]
    if isinstance(kind, types.BaseNamedTuple):
        tuple_class = kind.instance_class
        return ["named tuple", tuple_class.__module__, tuple_class.__name__, list(map(describe, kind))]
    if isinstance(kind, types.BaseTuple):
        return ["tuple", list(map(describe, kind))]
    if isinstance(kind, types.Record):
        fields = [[name, describe(field.type), field.offset] for name, field in kind.fields.items()]
        return ["record", fields, kind.size, kind.aligned]
    if isinstance(kind, types.Bytes):
        return ["bytes"]
    return str(kind)


def type_of(description: Any) -> Any:
    """Undo `describe`."""
    match description:
        case ["array", element, dimensions, layout, is_read_only, is_aligned]:
            return types.Array(type_of(element), dimensions, layout, is_read_only, aligned=is_aligned)
        case ["named tuple", module, name, fields]:
            tuple_class = getattr(importlib.import_module(module), name)
            return types.BaseTuple.from_types(list(map(type_of, fields)), tuple_class)
        case ["tuple", items]:
            return types.BaseTuple.from_types(list(map(type_of, items)))
        case ["record", fields, size, is_aligned]:
            members = [(name, {"type": type_of(kind), "offset": offset}) for name, kind, offset in fields]
            return types.Record(members, size, is_aligned)
        case ["array in a record", element, shape]:
            return types.NestedArray(type_of(element), tuple(shape))
        case ["bytes"]:
            return numba.typeof(b"")
        case "bool":
            return types.boolean
    return getattr(types, description)

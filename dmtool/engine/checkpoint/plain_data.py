"""Turns a task's result into JSON and arrays, and back. Unlike reading a pickle, reading those runs no code.

A number, a string, a truth value and None are themselves in JSON. Any other value is a list that starts with its kind.
An object is its class's name and its attributes, and the class must be one of dmtool's.
"""

import importlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from dmtool.engine.arrays import Array
from dmtool.engine.storage import Scratch, Stored, StoredObject, bytes_of

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter}


class Encoder:
    """Describes a result. What it has in scratch is taken along, since the next run will not find it there.

    Attributes:
        arrays: The bytes of the arrays, which the description refers to by their indices.
    """

    def __init__(self, scratch: Scratch, locations: Sequence[str]) -> None:
        self.arrays: list[memoryview] = []
        self._scratch = scratch
        self._place_of_location = {location: place for place, location in enumerate(locations)}

    def encode(self, value: Any) -> Any:
        kind = type(value).__name__
        if isinstance(value, str) and value in self._place_of_location:
            return ["location", self._place_of_location[value]]
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is _COLLECTIONS.get(kind):
            return [kind, self._encode_each(value)]
        if type(value) is _MAPPINGS.get(kind):
            return [kind, self._encode_each(value.keys()), self._encode_each(value.values())]
        if isinstance(value, slice):
            return ["slice", self._encode_each([value.start, value.stop, value.step])]
        if isinstance(value, bytes):
            return ["bytes", self.encode(np.frombuffer(value, np.uint8))]
        if isinstance(value, np.ndarray | np.generic | np.dtype):
            return self._encode_numpy(value)
        return self._encode_object(value)

    def _encode_each(self, values: Any) -> list[Any]:
        return [self.encode(value) for value in values]

    def _encode_numpy(self, value: Any) -> Any:
        if isinstance(value, np.dtype):
            return ["dtype", self.encode(dtype_to_descr(value))]
        if isinstance(value, np.generic):
            return ["scalar", self.encode(np.asarray(value))]
        assert not value.dtype.hasobject, "an array of objects is no plain data"
        self.arrays.append(bytes_of(value))
        return ["array", len(self.arrays) - 1, self.encode(value.dtype), value.shape]

    def _encode_object(self, value: Any) -> Any:
        if isinstance(value, StoredObject):
            return ["stored object", self.encode(value.load()), self._scratch.has_own_file(value.whole)]
        if isinstance(value, Stored) and self._must_be_copied(value):
            return ["stored array", self.encode(value.load()), self._scratch.has_own_file(value)]

        name = [type(value).__module__, type(value).__name__]
        assert name[0].startswith("dmtool."), f"a {name[1]} is no plain data"
        if isinstance(value, tuple):
            return ["named tuple", name, self._encode_each(value)]
        if isinstance(value, str):
            return ["str subclass", name, str(value)]
        return ["object", name, self.encode(vars(value))]

    def _must_be_copied(self, stored: Stored) -> bool:
        """Return whether the task has made this array. One that lies in a file of its input stays where it is."""
        return self._scratch.holds(stored.path) and stored.path not in self._place_of_location


class Decoder:
    """Rebuilds what `Encoder` has described, and puts back in this run's scratch what had been in scratch."""

    def __init__(self, scratch: Scratch, locations: Sequence[str], arrays: Sequence[Array]) -> None:
        self._scratch = scratch
        self._locations = locations
        self._arrays = arrays

    def decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, list):
            return encoded
        match encoded:
            case ["location", place]:
                return self._locations[place]
            case [kind, items] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](map(self.decode, items))
            case [kind, keys, values] if kind in _MAPPINGS:
                return _MAPPINGS[kind](
                    dict(zip(map(self.decode, keys), map(self.decode, values), strict=True))
                )
            case ["slice", bounds]:
                return slice(*map(self.decode, bounds))
            case ["bytes", array]:
                return self.decode(array).tobytes()
            case ["dtype", description]:
                return descr_to_dtype(self.decode(description))
            case ["scalar", array]:
                return self.decode(array)[()]
            case ["array", place, dtype, shape]:
                return np.ndarray(shape, self.decode(dtype), self._arrays[place])
            case ["stored object", value, has_own_file]:
                return self._store_object(self.decode(value), has_own_file)
            case ["stored array", array, has_own_file]:
                return self._store_array(self.decode(array), has_own_file)
            case ["named tuple", name, items]:
                return tuple.__new__(_class_named(*name), map(self.decode, items))
            case ["str subclass", name, text]:
                return str.__new__(_class_named(*name), text)
            case ["object", name, attributes]:
                instance: Any = object.__new__(_class_named(*name))
                instance.__dict__.update(self.decode(attributes))
                return instance
        raise ValueError(f"unknown kind of value: {encoded[:1]}")

    def _store_object(self, value: Any, has_own_file: bool) -> StoredObject[Any]:
        return self._scratch.store_object(value) if has_own_file else self._scratch.store_objects([value])[0]

    def _store_array(self, array: Array, has_own_file: bool) -> Stored:
        if not has_own_file:
            return self._scratch.store(array)[0]
        stored = self._scratch.allocate(array.shape, array.dtype)
        stored.write(array)
        return stored


def _class_named(module: str, name: str) -> Any:
    found = getattr(importlib.import_module(module), name) if module.startswith("dmtool.") else None
    if not (isinstance(found, type) and found.__module__ == module):
        raise ValueError(f"{module}.{name} is no class of dmtool's")
    return found

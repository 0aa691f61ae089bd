"""Read a plug-in's parameters from its class, and check values against them."""

import dataclasses
import inspect
import sys
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from batchcast.workloads.errors import InputError


def parameters(cls: type) -> dict[str, tuple[Any, Any]]:
    """The type and default of each of a class's parameters. A required one has `...` as its default.

    They are its dataclass fields or the arguments of its `__init__`, or else its annotated attributes.
    """
    attributes = {
        name: _resolved(hint, base)
        for base in reversed(cls.__mro__)
        for name, hint in inspect.get_annotations(base).items()
    }
    if not _has_constructor(cls):
        return {
            name: (hint, getattr(cls, name))
            for name, hint in attributes.items()
            if hasattr(cls, name) and not name.startswith("_") and get_origin(hint) is not ClassVar
        }
    try:
        signature = inspect.signature(cls)
    except ValueError:  # its constructor is written in C
        return {}
    fields = getattr(cls, "__dataclass_fields__", {})
    known = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        if name in fields and fields[name].default_factory is not dataclasses.MISSING:
            default = fields[name].default_factory()
        if parameter.annotation is parameter.empty:
            known[name] = _inferred(cls, default), default
        elif name in fields and name in attributes:
            known[name] = attributes[name], default
        else:
            known[name] = _resolved(parameter.annotation, cls.__init__), default  # type: ignore[misc]
    return known


def _has_constructor(cls: type) -> bool:
    """Whether a class can take arguments. If not, its parameters are set as attributes."""
    return cls.__init__ is not object.__init__ or cls.__new__ is not object.__new__  # type: ignore[misc]


def validated(key: str, hint: Any, value: Any) -> Any:
    """A value as its parameter's type. A type that can't be checked, such as a protocol, takes any value."""
    if get_origin(hint) is Literal and isinstance(value, str):
        value = next((word for word in get_args(hint) if word == value.strip().lower()), value)
    try:
        adapter = TypeAdapter(dict[str, hint], config=ConfigDict(arbitrary_types_allowed=True))
        return adapter.validate_python({key: value})[key]
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except (PydanticUserError, SchemaError):
        return value


def _needs_parsing(hint: Any, default: Any) -> bool:
    """Whether a default is text that stands for a number, as in `idle_time: Seconds = "15min"`."""
    return isinstance(default, str) and get_origin(hint) is Annotated and get_args(hint)[0] is float


def explain(error: ValidationError) -> str:
    """The first of pydantic's complaints as "key: cause"."""
    first = error.errors()[0]
    parts = (str(part) for part in first["loc"] if part not in ("int", "float", "str", "bool"))
    key = ".".join(part for part in parts if part.replace("_", "").isalnum())
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] in ("too_long", "too_short"):
        cause = cause.lower().partition(" after validation")[0]
    elif first["type"] not in ("value_error", "missing"):
        cause = f"{cause[0].lower()}{cause[1:]}, not {first['input']!r}"
    return f"{key}: {cause}" if key else cause


def _resolved(hint: Any, owner: Any) -> Any:
    """An annotation as a type. One that names something that exists only for type checkers is Any."""
    if not isinstance(hint, str):
        return hint
    with suppress(Exception):
        scope = getattr(owner, "__globals__", None) or vars(sys.modules[owner.__module__])
        return _resolved(eval(hint, scope), owner)
    return Any


def _inferred(cls: type, default: Any) -> Any:
    """The type of a parameter without an annotation. scikit-learn checks its own, which take many types."""
    if hasattr(cls, "__sklearn_tags__"):
        return Any
    return {bool: bool, int: int | float, float: float}.get(type(default), Any)

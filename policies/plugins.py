"""Find a policy or predictor by name, and build it from a scenario's keys."""

import dataclasses
import hashlib
import inspect
import sys
import types
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from batchcast.workloads.errors import InputError, suggest

# Each kind of plug-in, with the module and table that name its built-in ones as "module:Class".
KINDS = {
    "scheduler": ("batchcast.policies.scheduling", "POLICIES"),
    "power_policy": ("batchcast.policies.power", "POLICIES"),
    "memory_policy": ("batchcast.policies.memory", "POLICIES"),
    "load_predictor": ("batchcast.predictors.load", "PREDICTORS"),
    "memory_predictor": ("batchcast.predictors.jobs", "MEMORY_PREDICTORS"),
    "runtime_predictor": ("batchcast.predictors.jobs", "RUNTIME_PREDICTORS"),
}


def built_in(kind: str) -> dict[str, str]:
    """The import path of each plug-in of this kind that ships with batchcast, by name."""
    module, table = KINDS[kind]
    return getattr(import_module(module), table)


def available(kind: str) -> dict[str, str]:
    """The built-in plug-ins, and those that installed packages offer as `batchcast.<kind>` entry points."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=f"batchcast.{kind}")} | built_in(kind)


def find(kind: str, name: str | type) -> type:
    """The class behind a short name, "file.py:Class" or "module:Class"."""
    if isinstance(name, type):
        return name
    path = built_in(kind).get(name.lower()) or (name if set(name) & set(":.") else available(kind).get(name))
    if path is None:
        raise InputError(f"unknown {kind.replace('_', ' ')} {name!r}; {suggest(name, available(kind))}")
    source, _, attribute = path.rpartition(":" if ":" in path else ".")
    try:
        module = _load_file(Path(source)) if source.endswith(".py") else import_module(source)
    except Exception as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    found = getattr(module, attribute, None)
    if not isinstance(found, type):
        raise InputError(f"{source} has no class {attribute!r}; {suggest(attribute, classes)}")
    return found


def parameters(cls: type) -> dict[str, tuple[Any, Any]]:
    """The type and default of each of a class's parameters. A required one has `...` as its default."""
    hints = get_type_hints(cls if dataclasses.is_dataclass(cls) else cls.__init__, include_extras=True)  # type: ignore[misc]
    defaults = {
        name: ... if parameter.default is parameter.empty else parameter.default
        for name, parameter in inspect.signature(cls).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.init and field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return {name: (hints.get(name, Any), default) for name, default in defaults.items()}


def build(kind: str, name: str | type, settings: Mapping[str, Any] | None = None, *, seed: int = 0) -> Any:
    """A plug-in with validated settings. Its `seed` or `random_state`, if it has one, defaults to `seed`."""
    cls = find(kind, name)
    known = parameters(cls)
    settings = {key: seed for key in ("seed", "random_state") if key in known} | dict(settings or {})
    for key in settings.keys() - known.keys():
        raise InputError(f"{key}: not a parameter of {name}; {suggest(key, known)}")
    checked = {key: field for key, field in known.items() if key in settings or field[1] is ...}
    try:
        config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
        values = create_model(cls.__name__, __config__=config, **checked)(**settings)  # type: ignore[call-overload]
        return adapt(kind, cls(**dict(values)))
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None


def adapt(kind: str, plugin: Any) -> Any:
    """Wrap a scikit-learn regressor as a predictor of this kind. Any other plug-in passes through."""
    if kind.endswith("predictor") and hasattr(plugin, "__sklearn_tags__"):
        return import_module(KINDS[kind][0]).from_regressor(plugin)
    return plugin


def explain(error: ValidationError) -> str:
    """The first of pydantic's complaints as "key: cause"."""
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"] if str(part).replace("_", "").isalnum())
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] not in ("value_error", "missing"):
        cause = f"{cause[0].lower()}{cause[1:]}, not {first['input']!r}"
    return f"{key}: {cause}" if key else cause


def _load_file(path: Path) -> types.ModuleType:
    """Run a user's file as a module, once for each version of its text."""
    source = path.read_bytes()
    name = f"batchcast_plugin_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]

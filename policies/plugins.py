"""Find a policy or predictor by name, and build it from a scenario's keys."""

import hashlib
import inspect
import sys
import types
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from traceback import walk_tb
from typing import Any

from batchcast.policies.parameters import _has_constructor, _needs_parsing, parameters, validated
from batchcast.workloads.errors import InputError, suggest

# Each kind of plug-in, with the module and table that name its built-in ones as "module:Class".
KINDS = {
    "scheduler": ("batchcast.policies.scheduling", "POLICIES"),
    "queue_policy": ("batchcast.policies.scheduling", "QUEUE_POLICIES"),
    "placement": ("batchcast.policies.placement", "POLICIES"),
    "user_model": ("batchcast.policies.users", "POLICIES"),
    "power_policy": ("batchcast.policies.power", "POLICIES"),
    "memory_policy": ("batchcast.policies.memory", "POLICIES"),
    "load_predictor": ("batchcast.predictors.load", "PREDICTORS"),
    "memory_predictor": ("batchcast.predictors.jobs", "MEMORY_PREDICTORS"),
    "runtime_predictor": ("batchcast.predictors.jobs", "RUNTIME_PREDICTORS"),
    "power_predictor": ("batchcast.predictors.jobs", "POWER_PREDICTORS"),
    "scaling_model": ("batchcast.policies.scaling", "MODELS"),
}

# The methods that each kind needs, and those that it may have, with their arguments.
_JOB_PREDICTOR = {"predict": "job, requested", "observe": "ended"}
_DEMAND_PREDICTOR = {"predict_demand": "demand", "fit_demand": "demand"}
METHODS = {
    "scheduler": {"schedule": "cluster"},
    "queue_policy": {"rank": "job, cluster", "hold_until": "job, cluster"},  # either, or `setup`
    "placement": {"place": "job, cluster"},
    "user_model": {"hold": "workload", "job_done": "job, cluster"},
    "power_policy": {"manage": "cluster"},  # or `setup`
    "memory_policy": {"reserve": "job, cluster"},
    "load_predictor": {"predict": "history", "fit": "history"},
    "memory_predictor": _JOB_PREDICTOR,
    "runtime_predictor": _JOB_PREDICTOR,
    "power_predictor": _JOB_PREDICTOR,
    "scaling_model": {"scale": "job, cores, frequency"},
}
_PREDICTOR_HOOKS = {"reveal": "workload", "close": ""}
_POLICY_HOOKS = _PREDICTOR_HOOKS | {
    "setup": "cluster",
    "attempt_ended": "attempt, cluster",
    "report": "",
}


def built_in(kind: str) -> dict[str, str]:
    """The import path of each plug-in of this kind that ships with batchcast, by name."""
    module, table = KINDS[kind]
    return getattr(import_module(module), table)


def key_of(kind: str) -> str:
    """The key that chooses a plug-in of this kind, within its section of a scenario."""
    if kind.endswith("predictor"):
        return "predictor"
    return {"placement": "placement", "scaling_model": "model"}.get(kind, "policy")


def available(kind: str) -> dict[str, str]:
    """The built-in plug-ins, then those that installed packages offer as `batchcast.<kind>` entry points."""
    from importlib.metadata import entry_points

    offered = {
        entry.name: f"{entry.module}:{entry.attr}" for entry in entry_points(group=f"batchcast.{kind}")
    }
    ours = built_in(kind)
    return ours | {name: offered[name] for name in sorted(offered) if name not in ours}


def find(kind: str, name: str | type) -> type:
    """The class behind a short name, "file.py:Class" or "module:Class"."""
    if isinstance(name, type):
        return name
    path = built_in(kind).get(name.strip().lower(), name)
    if ":" not in path:
        path = available(kind).get(name, name)
    if path.endswith(".py"):
        raise InputError(f"{path}: name the class too, as in {Path(path).name}:MyClass")
    source, _, attribute = path.rpartition(":" if ":" in path else ".")
    if not source:
        raise InputError(f"unknown {kind.replace('_', ' ')} {name!r}; {suggest(name, available(kind))}")
    try:
        module = _load_file(Path(source)) if source.endswith(".py") else import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {source}: {_load_failure(error, source)}") from error
    found = getattr(module, attribute, None)
    if not isinstance(found, type):
        classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
        own = [key for key, value in classes.items() if value.__module__ == module.__name__]
        raise InputError(f"{source} has no class {attribute!r}; {suggest(attribute, own or classes)}")
    return found


def build(kind: str, name: str | type, settings: Mapping[str, Any] | None = None, *, seed: int = 0) -> Any:
    """A plug-in with validated settings. Its `seed` or `random_state`, if it has one, defaults to `seed`."""
    cls = find(kind, name)
    _check_methods(kind, cls)
    known = parameters(cls)
    values: dict[str, Any] = {key: seed for key in ("seed", "random_state") if key in known}
    values |= {key: default for key, (hint, default) in known.items() if _needs_parsing(hint, default)}
    for key, value in (values | dict(settings or {})).items():
        if key not in known:
            raise InputError(f"{key}: not a parameter of {cls.__name__}; {suggest(key, known)}")
        values[key] = value if key == "predictor" else validated(key, known[key][0], value)
    for key, (_, default) in known.items():
        if default is ... and key not in values:
            raise InputError(f"{key}: {cls.__name__} needs a value for it")
    try:
        return adapt(kind, _construct(cls, values))
    except InputError:
        raise
    except Exception as error:
        # A constructor's own complaint, such as "hidden must be even", names its key already.
        if str(error).startswith(tuple(f"{key}{after}" for key in known for after in " :")):
            raise InputError(str(error)) from error
        raise InputError(
            f"{key_of(kind)}: cannot make {cls.__name__}: {type(error).__name__}: {error}"
        ) from error


def adapt(kind: str, plugin: Any) -> Any:
    """A plug-in of this kind. A name or class is built, a regressor wrapped, and any other object checked."""
    if isinstance(plugin, str | type):
        return build(kind, plugin)
    if _is_regressor(kind, plugin):
        return import_module(KINDS[kind][0]).from_regressor(plugin)
    _check_methods(kind, plugin)
    return plugin


def _check_methods(kind: str, plugin: Any) -> None:
    """Refuse a class or object that lacks a method of its kind, or whose methods take other arguments."""
    cls = plugin if isinstance(plugin, type) else type(plugin)
    if _is_regressor(kind, plugin) or f"{cls.__module__}:{cls.__name__}" in built_in(kind).values():
        return
    key = key_of(kind)
    hooks = _PREDICTOR_HOOKS if key == "predictor" else _POLICY_HOOKS
    name = getattr(plugin, "__name__", repr(plugin) if cls.__module__ == "builtins" else cls.__name__)
    optional = {*hooks, "manage"} if hasattr(plugin, "setup") else hooks
    if kind == "queue_policy" and any(hasattr(plugin, method) for method in ("setup", *METHODS[kind])):
        optional = {*hooks, *METHODS[kind]}
    forecasts_demand = kind == "load_predictor" and hasattr(plugin, "predict_demand")
    methods = _DEMAND_PREDICTOR if forecasts_demand else METHODS[kind]
    for method, arguments in (methods | hooks).items():
        wanted = f"a plain method {method}({f'self, {arguments}'.rstrip(', ')})"
        if not hasattr(plugin, method) and method not in optional:
            raise InputError(f"{key}: {name} is no {kind.replace('_', ' ')}; it needs {wanted}")
        if plugin is not cls and hasattr(plugin, method) and not _takes(getattr(plugin, method), arguments):
            raise InputError(f"{key}: {name}.{method} must be {wanted}")


def _takes(method: Any, arguments: str) -> bool:
    if inspect.isgeneratorfunction(method) or inspect.iscoroutinefunction(method):
        return False
    try:
        inspect.signature(method).bind(*arguments.split())
    except TypeError:
        return False
    return True


def _is_regressor(kind: str, plugin: Any) -> bool:
    return kind.endswith("predictor") and hasattr(plugin, "__sklearn_tags__")


def _construct(cls: type, values: dict[str, Any]) -> Any:
    if _has_constructor(cls):
        return cls(**values)
    plugin = cls()
    vars(plugin).update(values)
    return plugin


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


def _load_failure(error: BaseException, source: str) -> str:
    if isinstance(error, OSError) and error.filename == str(Path(source)):
        return str(error.strerror)
    lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == source]
    cause = f"{type(error).__name__}: {error}"
    if lines:
        cause += f" (line {lines[-1]})"
    if isinstance(error, ModuleNotFoundError):
        cause += "; install it or put it on PYTHONPATH"
        if not lines:  # the plug-in's own module is what is missing
            cause += ", or write FILE.py:Class"
    return cause

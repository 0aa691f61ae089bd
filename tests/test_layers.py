"""Imports run one way, between folders and within them, and the wheel has every folder."""

import ast
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "workloads": set(),
    "predictors": {"workloads"},
    "sim": {"workloads"},
    "policies": {"workloads", "predictors", "sim"},
    "experiments": {"workloads", "predictors", "sim", "policies"},
}
# Each part of these folders may import only those before it.
PARTS = {
    "sim": "compiled reasons site gpus spec machine queue running rules time_limits engine results _clock "
    "api simulation kernels",
    "experiments": "files scenarios slurm runs comparing reporting sweeps calibration checks advising "
    "verifying demonstration gym cli regression",
}
# A notebook asks a result itself for its page.
UPWARD = {"experiments.runs.result": "experiments.reporting"}
NOT_SHIPPED = ("experiments.benchmarks", "experiments.studies")
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for folder in MAY_IMPORT
    for file in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The modules of ours that a module imports anywhere, inside functions and for types too."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{module} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [prefix + alias.name for alias in node.names]
            names = [name.removeprefix("batchcast.") for name in names if name.startswith("batchcast.")]
            found |= {name if name in FILES else name.rpartition(".")[0] for name in names}
    return found - {module}


IMPORTS = {module: imports(module) for module in FILES}


def within(folder):
    return {module: others for module, others in IMPORTS.items() if module.startswith(f"{folder}.")}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    for module, others in within(layer).items():
        assert {other.split(".")[0] for other in others} <= MAY_IMPORT[layer] | {layer}, module


@pytest.mark.parametrize("folder", PARTS)
def test_a_folders_parts_import_one_way(folder):
    parts = PARTS[folder].split()
    for module, others in within(folder).items():
        if module.startswith(NOT_SHIPPED):
            continue
        below = parts[: parts.index(module.split(".")[1]) + 1]
        inside = {other for other in others if other.startswith(f"{folder}.")} - {UPWARD.get(module)}
        assert {other.split(".")[1] for other in inside} <= set(below), module


def test_what_starts_with_an_underscore_is_used_only_within_its_folder():
    for module, file in FILES.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("batchcast."):
                source = node.module.removeprefix("batchcast.")
                if "._" in source or any(alias.name.startswith("_") for alias in node.names):
                    assert file.is_relative_to(FILES[source].parent), f"{module} imports from {source}"


def test_there_are_no_import_circles():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_policies_reach_the_engine_only_by_its_doors_and_never_see_the_future():
    doors = {"sim", "sim.site", "sim.spec", "sim.kernels", *within("sim.kernels"), *within("sim.compiled")}
    for module, others in within("policies").items():
        assert {other for other in others if other.split(".")[0] == "sim"} <= doors, module
        assert ".future" not in FILES[module].read_text("utf-8"), module


def test_the_wheel_lists_every_package_but_the_studies_and_benchmarks():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    packages = [name for name in FILES if FILES[name].stem == "__init__" and not name.startswith(NOT_SHIPPED)]
    assert sorted(listed) == sorted(f"batchcast.{name}" for name in packages)

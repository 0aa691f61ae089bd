"""Imports run one way."""

import ast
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


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    for file in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [(prefix + alias.name).split(".") for alias in node.names]
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                assert {name[1] for name in names if name[0] == "batchcast"} <= MAY_IMPORT[layer] | {layer}, (
                    file
                )

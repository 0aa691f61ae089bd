"""Each documented name has a docstring with its parameters and an example, and the examples work."""

import doctest
import importlib
import inspect
import re
from pathlib import Path
from typing import Annotated, get_origin

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("workloads", "predictors", "sim", "policies", "experiments")
DOCUMENTED = re.findall(r"^::: (\S+)", (ROOT / "docs/reference/python.md").read_text("utf-8"), re.MULTILINE)


def modules_with_examples():
    for folder in FOLDERS:
        for path in sorted((ROOT / folder).rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(ROOT).with_suffix("").parts
                yield ".".join(("batchcast", *parts)).removesuffix(".__init__")


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_the_examples_work(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(module), optionflags=flags, verbose=False)
    assert attempted and not failed


@pytest.mark.parametrize("path", DOCUMENTED)
def test_a_documented_name_explains_its_parameters_and_has_an_example(path):
    module_name, _, name = path.rpartition(".")
    module = importlib.import_module(module_name)
    documented = getattr(module, name)
    if get_origin(documented) is Annotated:  # a type alias has no docstring, so its module's example shows it
        assert re.search(rf"\.\.\. .*: {name}\n", module.__doc__)
        return
    docstring = documented.__doc__ or ""
    assert ">>> " in docstring.partition("Examples:\n")[2]  # under another heading, the site garbles it
    if inspect.isfunction(documented):
        explained = re.findall(r"^ +\**(\w+):", docstring, re.MULTILINE)
        assert [name for name in inspect.signature(documented).parameters if name not in explained] == []

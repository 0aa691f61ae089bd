"""The README and the docs stay true. Each page's blocks are run in order, in an empty folder.

- A block whose first line is a comment naming a file (`# my_policy.py`) is first written to that file.
- `python` blocks are run, and share their names.
- `toml` blocks are loaded as scenarios, with their plug-ins. One named pyproject.toml is only parsed.
- In `console` blocks, each line that starts with `$ batchcast` is run and must succeed.
- `sh` blocks are for commands that are slow or need the reader's own files. Only their options are checked.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
import tomllib
import types
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pytest
import typer

from batchcast.experiments import Scenario, cli, load_scenario
from batchcast.experiments.scenarios.choices import Choices

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@dataclass
class Block:
    language: str
    text: str
    line: int

    @property
    def file(self):
        named = re.match(r"# ([\w./-]+\.\w+)\n", self.text)
        return Path(named[1]) if named else None

    @property
    def commands(self):
        return re.findall(r"^(?:\$ )?(batchcast .*)", self.text.replace("\\\n", " "), re.MULTILINE)


def blocks(page):
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        yield Block(found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start(3)))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


@pytest.fixture
def session(tmp_path, monkeypatch):
    """A module to run a page in, whose working folder is empty and importable."""
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if os.environ.get("BATCHCAST_DATA"):
        monkeypatch.setenv("BATCHCAST_DATA", str(Path(os.environ["BATCHCAST_DATA"]).resolve()))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield module
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@each_page
def test_examples_run(page, session, request):
    active = [block for block in blocks(page) if block.file or block.language in ("python", "console")]
    if any("archive:" in block.text for block in active):
        request.getfixturevalue("data")
    for block in blocks(page):
        if block.file:
            block.file.parent.mkdir(parents=True, exist_ok=True)
            block.file.write_text(block.text, "utf-8")
        if block.language == "python":
            exec(compile("\n" * block.line + block.text, page, "exec"), vars(session))
        elif block.language == "toml":
            keys = tomllib.loads(block.text)
            if block.file != Path("pyproject.toml"):
                Choices(load_scenario(block.file or keys)).build()
        elif block.language == "console":
            for command in block.commands:
                done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
                assert done.returncode == 0, f"{page.name}, after line {block.line}: {command}\n{done.stderr}"


@each_page
def test_commands_and_options_exist(page):
    for line in (line for block in blocks(page) if block.language == "sh" for line in block.commands):
        command, words = typer.main.get_command(cli._whole_app()), shlex.split(line, comments=True)[1:]
        words = list(takewhile(lambda word: word not in ("|", "&&", ">"), words))
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {"--help"}.union(*(option.opts + option.secondary_opts for option in command.params))
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@each_page
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        file = page.parent / target if target else page
        assert file.exists(), f"{page.name} links to {target}"
        if anchor and file.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", prose(file).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_tables_of_scenario_keys_are_those_of_the_models():
    tables = runpy.run_path(str(ROOT / "docs/key_tables.py"))
    page = tables["PAGE"].read_text("utf-8")
    assert tables["filled"](page) == page, "run `make format`"
    assert [key for key in Scenario.model_fields if not re.search(rf"[`\[]{key}\b", page)] == []


def test_every_page_is_in_the_sites_menu():
    menu = (ROOT / "mkdocs.yml").read_text("utf-8")
    assert [page for page in PAGES[1:] if f"- {page.relative_to(ROOT / 'docs')}\n" not in menu] == []

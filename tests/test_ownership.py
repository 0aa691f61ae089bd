"""Each folder of the engine alone writes its part of the state. Policies and rules ask it to.

An assignment's target is followed through annotations, from a function's parameters to the field that is set.
"""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILES = [file.relative_to(ROOT) for folder in ("sim", "policies") for file in (ROOT / folder).rglob("*.py")]
TREES = {file: ast.parse((ROOT / file).read_text("utf-8")) for file in FILES}
OWNERS = ("sim/machine", "sim/queue", "sim/running")
BUILDER = Path("sim/engine.py")  # it makes the state, and lengthens its arrays
PYTHON_NAMES = {"state": "State", "machine": "Machine", "queue": "Queue", "history": "History"}


def definitions(kind):
    """The owners' classes or functions, by name, each with its folder."""
    return {
        node.name: (node, owner)
        for owner in OWNERS
        for file, tree in TREES.items()
        if file.is_relative_to(owner)
        for node in tree.body
        if isinstance(node, kind)
    }


CLASSES = definitions(ast.ClassDef)
FUNCTIONS = definitions(ast.FunctionDef)


def field_of(name, field):
    """A field's type and the class that declares it, which may be a base."""
    node, _ = CLASSES[name]
    for line in node.body:
        if isinstance(line, ast.AnnAssign) and line.target.id == field:
            return ast.unparse(line.annotation), name
    found = (field_of(base.id, field) for base in node.bases if base.id in CLASSES)
    return next((each for each in found if each), None)


def owner_of(name):
    if name == "Request":
        return None  # it is its maker's
    return "sim/running" if name == "Attempted" else CLASSES[name][1]


def follow(node, known):
    """An expression's type, and the folder that may write it. Either is None if it is not the engine's."""
    if isinstance(node, ast.Name):
        return known.get(node.id, (None, None))
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) in FUNCTIONS:
        return ast.unparse(FUNCTIONS[node.func.id][0].returns), None
    if isinstance(node, ast.Subscript):
        kind, owner = follow(node.value, known)
        return kind and kind.removeprefix("Array[").removesuffix("]"), owner
    if not isinstance(node, ast.Attribute):
        return None, None
    kind, owner = follow(node.value, known)
    if kind not in CLASSES:
        return PYTHON_NAMES.get(node.attr.lstrip("_")), None
    field, declared_in = field_of(kind, node.attr) or (None, kind)
    # Shares and heap entries belong to whoever has the array.
    return field, owner if kind == "Share" else owner_of(declared_in)


def foreign_writes(file, tree):
    own_classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        hints = {each.arg: ast.unparse(each.annotation) for each in function.args.args if each.annotation}
        is_owner = file.parent.is_relative_to("sim") and any(file.is_relative_to(each) for each in OWNERS)
        known = {name: (hint, None) for name, hint in hints.items() if is_owner or hint not in own_classes}
        lines = [node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.AugAssign)]
        for line in sorted(lines, key=lambda node: node.lineno):
            for target in getattr(line, "targets", None) or [line.target]:
                if isinstance(target, ast.Name):
                    known[target.id] = follow(line.value, known)
                elif (owner := follow(target, known)[1]) and not file.is_relative_to(owner):
                    yield f"{file}:{line.lineno} writes {ast.unparse(target)}, which is {owner}'s"


def test_no_file_writes_another_folders_state():
    assert [line for file in FILES if file != BUILDER for line in foreign_writes(file, TREES[file])] == []


@pytest.mark.parametrize(
    "line",
    [
        "job.arrival = 0",
        "job.expected_end = 0",
        "state.reservation.not_before += 1",
        "lane = state.queue.lanes[job.lane]; lane.declined = True",
        "holder_at(state, 0).estimate = 1",
        "allocation.terms.barred.words[0] = 0",
        "self._machine.groups['idle_time'] = 0",
    ],
)
def test_a_policy_that_did_would_be_found(line):
    tree = ast.parse(f"def step(state: State, job: Job, allocation: Allocation):\n    {line}")
    assert len(list(foreign_writes(Path("policies/mine.py"), tree))) == 1

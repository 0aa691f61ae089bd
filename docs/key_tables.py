"""Write the tables of reference/scenario.md from the models that check a scenario.

A table stands between `<!-- keys: TABLE without CLASS... -->` and `<!-- end -->`. TABLE is the dotted name of
a table of a scenario, or the name of a class whose keys several tables share.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from batchcast.experiments.advising.planning import keys
from batchcast.experiments.scenarios import sections
from batchcast.experiments.scenarios.listing import default_as_toml
from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.sim import site

PAGE = Path(__file__).parent / "reference" / "scenario.md"
_TABLE = re.compile(r"(<!-- keys:(.*?)-->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str) -> str:
    """The page with every table written anew."""
    return _TABLE.sub(lambda found: f"{found[1]}\n{_table(found[2])}\n{found[3]}", page)


def _table(request: str) -> str:
    name, _, without = request.partition("without")
    shared = {key for each in without.split() for key in _model(each).model_fields}
    rows = ["| key | default | meaning |", "|---|---|---|"]
    model = _model(name.strip())
    own = vars(model).get("__annotations__", ())
    for key in sorted(model.model_fields, key=lambda key: key not in own):
        field = model.model_fields[key]
        has_own_table = not field.description and any(_models_in(field.annotation))
        if (key in shared and not (key in own and field.description)) or has_own_table:
            continue
        if not field.description:
            raise ValueError(f"the key {key} of {name.strip() or 'a scenario'} has no description")
        default = ... if field.is_required() else field.get_default(call_default_factory=True)
        unset = default is None or default in ((), [], {}, "")
        shown = "" if unset else f"`{default_as_toml(default, field.rebuild_annotation())}`"
        meaning = field.description[0].upper() + field.description[1:].removesuffix(".")
        rows.append(f"| `{field.alias or key}` | {shown} | {meaning} |")
    return "\n".join(rows) + "\n"


def _model(name: str) -> type[BaseModel]:
    if name[:1].isupper():
        return next(getattr(module, name) for module in (sections, keys, site) if hasattr(module, name))
    model: type[BaseModel] = Scenario
    for key in filter(None, name.split(".")):
        model = next(_models_in(model.model_fields[key].annotation))
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text("utf-8")), "utf-8")

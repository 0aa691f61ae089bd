"""Keep the user's folders out of what is made from an anonymised log, since that is made to be shared.

In a text that names such a log, paths are written from the log's own folder, as in "./shared".
"""

import html
import json
import os
import re
from pathlib import Path

_TEXTS = (".json", ".jsonl", ".html", ".toml")

_anonymised: list[Path] = []  # the latest first


def _note_anonymised(log: str | os.PathLike[str]) -> None:
    """Remember that this file or snapshot holds pseudonyms."""
    as_given = Path(os.path.abspath(log))  # noqa: PTH100 (it keeps links, as a scenario does)
    _anonymised[:] = dict.fromkeys([as_given, as_given.resolve(), *_anonymised])


def names_anonymised_log(file: Path) -> bool:
    """Whether `hide_paths` would change this file."""
    return bool(_named_logs(_read(file)))


def hide_paths(draft: Path, folder: Path) -> None:
    """Rewrite a file that will lie in `folder`."""
    if not _anonymised or draft.suffix not in _TEXTS:
        return
    text = _read(draft)
    hidden = without_paths(text, folder if draft.suffix == ".toml" else None)
    if hidden != text:
        draft.write_bytes(os.fsencode(hidden))


def without_paths(text: str, scenario_folder: Path | None = None) -> str:
    """A scenario must still find its files, so its paths are written from its own folder."""
    for log in _named_logs(text):
        base = scenario_folder.resolve() if scenario_folder else log.parent
        for folder, short in _abbreviations(base).items():
            for spelling in _spellings(folder):
                text = re.sub(rf"(?<![\w./~<-]){re.escape(spelling)}/", short, text)
    return text


def with_paths(json_text: str) -> str:
    """The reverse of `without_paths`, for a run that takes up an earlier one's work."""
    for log in _anonymised:
        if json.dumps(f"./{log.name}") in json_text:
            for folder, short in reversed(_abbreviations(log.parent).items()):
                json_text = json_text.replace(f'"{short}', json.dumps(f"{folder}/").removesuffix('"'))
    return json_text


def _named_logs(text: str) -> list[Path]:
    return [log for log in _anonymised if any(spelling in text for spelling in _spellings(log))]


def _abbreviations(base: Path) -> dict[Path, str]:
    """How to write each folder that a path may begin with, the deepest first."""
    above = {folder: "../" * steps for steps, folder in enumerate(base.parents, 1)}
    short = {Path(os.path.expanduser("~")): "~/"} | above | {base: "./"}  # noqa: PTH111 (it never raises)
    short.pop(Path("/"), None)
    return dict(sorted(short.items(), key=lambda item: -len(item[0].parts)))


def _spellings(path: Path) -> set[str]:
    """A path as plain text, JSON and HTML have it."""
    in_html = html.escape(str(path), quote=False).replace("'", "&#39;").replace('"', "&#34;")
    return {str(path), json.dumps(str(path))[1:-1], in_html}


def _read(file: Path) -> str:
    return os.fsdecode(file.read_bytes())

"""What the questions give back: an answer each, and the findings among which the best are chosen."""

import shlex
from dataclasses import dataclass, field
from typing import Any

from batchcast.experiments.files.toml_text import toml_value
from batchcast.experiments.reporting.page.pictures import Picture
from batchcast.experiments.reporting.words.tables import Table
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.experiments.slurm.changes import SlurmChanges

SCENARIO = "scenario.toml"  # the calibrated one, in the output folder

_MAX_FINDINGS = 5


@dataclass(frozen=True)
class Finding:
    """A change that is worth making."""

    action: str  # such as "Switch idle nodes off after 1 h"
    effect: str  # such as "save 26% of the energy"
    settings: dict[str, Any]  # the dotted keys that make the change in `scenario`
    scenario: str  # a file in the output folder
    clear: bool  # whether the gain stands out from noise
    gain: str
    cost: str  # to users
    sureness: str
    slurm: SlurmChanges
    figures: dict[str, Any]  # such as saved_kwh_per_year
    worth: float  # the share of the energy or the waiting that it takes off
    is_free: bool = True  # it takes no hardware, and no favour from users

    @property
    def title(self) -> str:
        return f"{self.action}, to {self.effect}"

    @property
    def command(self) -> str:
        """The command that replays the change, from within the output folder."""
        options = [word for pair in self.settings.items() for word in ("--set", _assignment(*pair))]
        return shlex.join(["batchcast", "run", self.scenario, *options])

    @property
    def verify_command(self) -> str | None:
        """The command that checks the change on a later log, once it is made, if there is one."""
        if "workload.route" in self.settings:  # the later log lacks the requests that users have changed
            return None
        changes = [word for pair in self.settings.items() for word in ("--change", _assignment(*pair))]
        later = ["--trace", "LATER_LOG", "--since", "DATE_OF_CHANGE"]
        # A scenario that follows the recorded starts can't tell whether the change was made.
        return shlex.join(["batchcast", "verify", SCENARIO, *later, *changes])

    def as_json(self) -> dict[str, Any]:
        """Its entry in advice.json."""
        return {
            "title": self.title,
            "settings": self.settings,
            "clear": self.clear,
            **self.figures,
            "gain": self.gain,
            "cost_to_users": self.cost,
            "sureness": self.sureness,
            "slurm": self.slurm.lines,
            "scenario": self.scenario,
            "command": self.command,
            "verify_command": self.verify_command,
        }


@dataclass
class Answer:
    """All that the page says under one question."""

    sentences: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # the data that a fuller answer would take
    pictures: list[Picture] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)  # by title
    findings: list[Finding] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # texts for the output folder, by path
    rests_on_waits: bool = False  # its figures are only as good as the replay's waits


def ranked(findings: list[Finding]) -> list[Finding]:
    """The best few: clear ones first, then those that cost nothing, then by the size of the gain."""
    order = sorted(findings, key=lambda finding: (not finding.clear, not finding.is_free, -finding.worth))
    return order[:_MAX_FINDINGS]


def _assignment(key: str, value: Any) -> str:
    """KEY=VALUE as --set reads it. Text goes without quotes where that means the same."""
    bare = f"{key}={value}"
    if isinstance(value, str) and value.isprintable() and parse_settings([bare]) == {key: value}:
        return bare
    return f"{key}={toml_value(value)}"

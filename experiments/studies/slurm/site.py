"""An emulated site, read from a file in sites/: its Slurm configuration, and a recipe for its jobs."""

import random
import tomllib
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

_FOLDER = Path(__file__).parent / "sites"
NAMES = sorted(path.stem for path in _FOLDER.glob("*.toml"))

_SUBMIT_FOR_S = 360
_RUNTIME_S = (20, 100)
_MOST_OVERESTIMATE = 2.5


class Action(NamedTuple):
    """A command, and when and by whom it is run. Without a user, it is root's."""

    second: float
    command: list[str]
    user: str | None = None


@dataclass
class LabSetup:
    """A lab's settings and the jobs to submit to it: the keys of a file in sites/."""

    nodes: int
    slurm_conf: str
    sacctmgr: list[str]
    # Each kind of job has a `count`, `users`, and lists of sbatch `options`. A job gets one from each list.
    jobs: list[dict[str, Any]]
    gres_conf: str = ""
    scontrol: list[tuple[int, str]] = field(default_factory=list)  # what the admin does, and at which second

    @classmethod
    def named(cls, name: str) -> "LabSetup":
        """The site in sites/NAME.toml."""
        return cls(**tomllib.loads((_FOLDER / f"{name}.toml").read_text()))

    @property
    def hosts(self) -> list[str]:
        """The names of the nodes."""
        return [f"n{number}" for number in range(1, self.nodes + 1)]

    def actions(self, seed: int) -> list[Action]:
        """The submissions and the admin's commands, in order of time."""
        generator = random.Random(seed)
        actions = [Action(second, ["scontrol", *line.split()]) for second, line in self.scontrol]
        for kind in self.jobs:
            actions += [_submission(kind, generator) for _ in range(kind["count"])]
        return sorted(actions, key=lambda action: action.second)


def _submission(kind: dict[str, Any], generator: random.Random) -> Action:
    runtime = generator.randint(*kind.get("runtime", _RUNTIME_S))
    minutes = ceil((runtime + 5) * generator.uniform(1, _MOST_OVERESTIMATE) / 60)
    options = " ".join(generator.choice(choices) for choices in kind["options"]).split()
    command = ["sbatch", "--output=/dev/null", f"--time={minutes}", *options, f"--wrap=exec sleep {runtime}"]
    second = generator.uniform(*kind.get("submitted", (0, _SUBMIT_FOR_S)))
    return Action(second, command, generator.choice(kind["users"]))

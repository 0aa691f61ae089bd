"""What a sweep found, and its folder."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.privacy import note_source

FORMAT = 1
RATIO_COLUMNS = ("wait_ratio", "wait_ratio_low", "wait_ratio_high")
GROUP_COLUMNS = {
    "variant": "str",
    "by": "str",
    "group": "str",
    "jobs": "int64",
    "wait_mean_s": "float64",
    "wait_mean_s_diff": "float64",
    "wait_mean_s_diff_low": "float64",
    "wait_mean_s_diff_high": "float64",
    "baseline_jobs": "Int64",
    "baseline_wait_mean_s": "float64",
    "lost_time_mean_s_diff": "float64",
    "clear": "bool",
    "starved": "bool",
}
_GROUPS_FILE = "groups.parquet"


def _no_groups() -> pd.DataFrame:
    return pd.DataFrame(columns=list(GROUP_COLUMNS)).astype(GROUP_COLUMNS)


@dataclass(frozen=True)
class Advice:
    """The variant picked on the earlier part of the log, and how it did on the later part."""

    goal: str  # a metric
    variant: str | None  # None if no variant keeps the limits
    confirmed: bool  # on the later part it keeps the limits, and beats the baseline
    best_timeout: str | None  # the plain timeout that savings are also shown against
    sentences: list[str]  # the whole answer, in words
    slurm_conf: list[str]  # lines for slurm.conf; comments say what Slurm can't do
    evidence: list[dict[str, Any]]  # variant, part, metric, value, baseline, limit and kept
    metrics: list[str] = field(default_factory=list)  # the goal, and those that the scenario limits
    withheld: bool = False  # the baseline rejects too many jobs for any advice
    doubt: str = ""  # why the pick is unsure, even if it is confirmed


@dataclass(frozen=True, eq=False)
class SweepResult:
    """`runs` has a row for each variant and repeat.

    Its columns are `variant`, `repeat`, `seed`, the varied `keys` (as text), `error` (null for a finished
    run) and the `metrics`. Each metric also has `<metric>_diff`, from the baseline's run with the same seed,
    and `<metric>_diff_low` and `_diff_high`, the 95% interval of the variant's mean difference. Waits always
    have that interval, and other metrics have it with repeats. `wait_ratio` is the variant's mean wait over
    the baseline's, and `wait_ratio_low` and `_high` are the range in which the real site's would lie.

    `groups` has the mean wait of each variant's users, accounts, QOS, partitions, sizes of job and routed
    jobs, beside the baseline's. It is empty for a sweep that an earlier release stored.
    """

    runs: pd.DataFrame
    baseline: str  # a variant
    keys: list[str]
    metrics: list[str]
    best: str | None = None  # the advised variant, or else the one with the least energy
    advice: Advice | None = None
    scenario: dict[str, Any] = field(default_factory=dict)  # reproduces the sweep
    notes: list[str] = field(default_factory=list)
    results: dict[str, Path] = field(default_factory=dict)  # result folders of first repeats, by variant
    oracles: list[str] = field(default_factory=list)  # the variants that see the future
    plain_timeouts: list[str] = field(default_factory=list)
    plain_replay: Path | None = None  # the baseline without jitter or resampling, to set against the log
    follows_log: bool = False  # that replay was far off, so the runs follow the recorded schedule
    scenario_file: str | None = None
    folder: Path = Path()  # holds its tables and its page
    groups: pd.DataFrame = field(default_factory=_no_groups)

    @property
    def result_folders(self) -> set[Path]:
        """Every result folder that it refers to."""
        return {*self.results.values(), *filter(None, [self.plain_replay])}

    @property
    def failures(self) -> pd.DataFrame:
        """The variant, repeat and error of each run that failed."""
        return self.runs.loc[self.runs["error"].notna(), ["variant", "repeat", "error"]]

    def means(self) -> pd.DataFrame:
        """A row for each variant with a finished run: its keys, and the means of the other columns."""
        variants = self.runs[self.runs["error"].isna()].groupby("variant", sort=False)
        numbers = self.runs.columns.drop(["variant", "repeat", "seed", "error", *self.keys])
        return variants[self.keys].first().join(variants[list(numbers)].mean())

    def save(self, folder: Path) -> None:
        """Write the tables and their description. Paths are stored relative to its own `folder`."""
        self.runs.to_parquet(folder / "runs.parquet", index=False)
        self.groups.to_parquet(folder / _GROUPS_FILE, index=False)
        about = {
            name: value for name, value in vars(self).items() if name not in ("runs", "groups", "folder")
        }
        about["advice"] = self.advice and asdict(self.advice)
        about["results"] = {name: os.path.relpath(path, self.folder) for name, path in self.results.items()}
        about["plain_replay"] = self.plain_replay and os.path.relpath(self.plain_replay, self.folder)
        text = json.dumps({"format": FORMAT} | about, indent=2, default=str)
        (folder / "sweep.json").write_text(text + "\n", "utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> "SweepResult":
        """Open the folder of a finished sweep."""
        folder = Path(folder)
        try:
            note_source(folder)
            about = json.loads((folder / "sweep.json").read_text("utf-8"))
            if (found := about.pop("format")) != FORMAT:
                raise ValueError(f"its format is {found}, and this version reads {FORMAT}")
            about["advice"] = about["advice"] and Advice(**about["advice"])
            about["results"] = {variant: folder / path for variant, path in about["results"].items()}
            about["plain_replay"] = about.get("plain_replay") and folder / about["plain_replay"]
            if (folder / _GROUPS_FILE).exists():
                about["groups"] = pd.read_parquet(folder / _GROUPS_FILE)
            return cls(pd.read_parquet(folder / "runs.parquet"), folder=folder, **about)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder} is not a finished sweep: {error}") from error

    @staticmethod
    def is_sweep(folder: str | Path) -> bool:
        """Whether a folder holds a finished sweep."""
        return (Path(folder) / "sweep.json").is_file()

    def _repr_html_(self) -> str:
        ratios = [column for column in RATIO_COLUMNS if column in self.runs]
        return self.means()[self.keys + ratios + self.metrics].to_html()

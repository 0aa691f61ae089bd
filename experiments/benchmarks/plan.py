"""`plan` with five offers over four years, from a log to its page, calibration included."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from batchcast.experiments.benchmarks.timing import Row, process, row
from batchcast.experiments.studies import LOG_SCENARIOS
from batchcast.experiments.studies.made_up.buyers import buyer

_OFFERS = {
    "compute": {"price": 100, "count": 32},
    "fast": {"like": "compute", "price": 170, "count": 32, "speed": 1.6},
    "faster": {"like": "compute", "price": 260, "count": 32, "speed": 2.2},
    "roomy": {"like": "compute", "price": 130, "count": 32, "memory": "128MiB"},
    "swap": {"like": "compute", "price": 150, "count": 32, "speed": 2.2, "replaces": {"compute": 32}},
}


def measure(data: Path) -> Iterator[Row]:
    real = tomlkit.loads((LOG_SCENARIOS / "lanl-cm5.toml").read_text()).unwrap()
    real["plan"] = {"budget": 2_500, "growth": "15%", "offers": _OFFERS}
    made_up, log = buyer(seed=100, jobs=100_000, days=365, offers=5)
    made_up["workload"] = {"trace": "log.parquet"}
    sites = {"LANL-CM5, 122,000 jobs": real, f"a made-up site, {len(log):,} jobs": made_up}
    with tempfile.TemporaryDirectory() as scratch:
        log.to_parquet(Path(scratch, "log.parquet"))
        for name, tables in sites.items():
            Path(scratch, "site.toml").write_text(tomlkit.dumps(tables))
            options = ["--set=plan.years=4", "--workers=2", "--out", name]
            seconds, _ = process("plan", "site.toml", *options, repeats=1, cwd=scratch)
            yield row(f"plan on {name}, two workers", seconds, "s", "at most 300")

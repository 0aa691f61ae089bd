"""`python -m batchcast.experiments.studies.slurm.loop run|compare FOLDER`: see docs/results/slurm.md."""

import argparse
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from batchcast.experiments.studies.slurm import lab
from batchcast.experiments.studies.slurm.loop._runs import run_sites
from batchcast.experiments.studies.slurm.loop.compare import Loop, tables
from batchcast.experiments.studies.slurm.loop.site import NAMES


def main() -> None:
    """Run the labs and compare, or only compare."""
    parser = argparse.ArgumentParser(prog="python -m batchcast.experiments.studies.slurm.loop")
    parser.add_argument("action", choices=["run", "compare"])
    parser.add_argument("folder", type=Path, help="for logs and snapshots; `compare` takes an archive too")
    parser.add_argument("--site", action="append", choices=NAMES, help="only this one; may be repeated")
    arguments = parser.parse_args()
    sites = arguments.site or NAMES
    if arguments.action == "run":
        lab.require_programs("faketime", "patch")
        run_sites(arguments.folder.resolve(), sites)
    with TemporaryDirectory() as folder:
        snapshots = arguments.folder / "snapshots"
        if arguments.folder.is_file():
            snapshots = Path(folder, "snapshots")
            with tarfile.open(arguments.folder) as archive:
                archive.extractall(snapshots, filter="data")
        print(tables([Loop(snapshots / site, Path(folder, site)) for site in sites]))


if __name__ == "__main__":
    main()

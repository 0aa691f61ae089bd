"""What runs inside a lab's namespaces: `python -m ...inside FOLDER SITE SEED [COMMAND...]`.

A new lab first plays the site's workload. Then the command runs, with the lab's Slurm at hand.
"""

import subprocess
import sys
from pathlib import Path

from batchcast.experiments.studies.slurm import drive, lab
from batchcast.experiments.studies.slurm.site import LabSetup


def main(folder: str, name: str, seed: str, *command: str) -> int:
    """Start the lab, and return the command's exit status."""
    site = LabSetup.named(name)
    is_new = not Path(folder).exists()
    with lab.running(Path(folder), site):
        if is_new:
            drive.play(site.actions(int(seed)), lab.HOME / lab.SAMPLES)
        return subprocess.call(command) if command else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

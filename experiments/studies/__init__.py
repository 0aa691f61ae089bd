"""What the published figures come from."""

from pathlib import Path

LOG_SCENARIOS = Path(__file__).parents[1] / "logs"  # one for each public log

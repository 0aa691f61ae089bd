"""When the baseline is too poor a model of the site for any claim about waits to be clear."""

from collections.abc import Mapping
from typing import Any

from batchcast.experiments.runs.fidelity import HeldOut


def doubt_about_waits(scenario: Mapping[str, Any], is_far: bool) -> str:
    """Why a change in waits is unsure even if its whole range is a gain, or else "".

    `scenario` is the baseline's, resolved, and `is_far` says whether its replay is far from the log.
    """
    if is_far:
        return "the replay is far from the log"
    held_out = HeldOut.of(scenario)
    if held_out and held_out.rules_do_harm:
        return "the inferred rules do worse than none on held-out weeks"
    return ""

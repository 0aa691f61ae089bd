"""The baseline for right-sizing."""

from dataclasses import dataclass


@dataclass
class Requested:
    """Reserve what each job asked for."""

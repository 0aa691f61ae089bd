"""The baseline for every saving."""

from dataclasses import dataclass


@dataclass
class AlwaysOn:
    """Never switch a node off."""

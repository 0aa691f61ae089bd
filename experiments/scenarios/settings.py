"""The --set option."""

import datetime
import tomllib
from collections.abc import Iterable
from typing import Any

from batchcast.workloads.errors import InputError


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """The KEY=VALUE arguments of --set. A value is TOML, or else plain text."""
    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair}: write it as KEY=VALUE, such as power.policy=timeout")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            value = text.strip()
        if isinstance(value, datetime.time):  # to us, 12:00:00 is a duration
            value = text.strip()
        settings[key.strip()] = value
    return settings

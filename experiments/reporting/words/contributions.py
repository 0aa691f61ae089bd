"""What each predictor contributes by itself: the variants that add one or both to a plain timeout."""

from dataclasses import dataclass
from typing import Any

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.thresholds import NOTABLE_ENERGY
from batchcast.experiments.reporting import settings
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.reporting.words.amounts import (
    NO_CLEAR_DIFFERENCE,
    amount,
    listed,
    quoted,
    share,
    signed,
    title,
)
from batchcast.experiments.reporting.words.ranges import RANGE_NOTE, range_detail
from batchcast.experiments.reporting.words.tables import Cell, Table

_WAITS = ("wait_mean_s", "boot_wait_mean_s")
_NOTES = {
    "oracle": "the bound: it knows the future",
    "past-peak": "a rule with no model",
    "recent-max": "the largest recent peak",
}


@dataclass
class Contributions:
    """A section of the page."""

    sentences: list[str]
    table: Table


@dataclass
class _Part:
    """A variant, and the predictors that it adds to the timeout. "" is none."""

    variant: Variant
    load: str
    memory: str

    @property
    def role(self) -> str:
        return "Both predictors" if self.load and self.memory else "Load" if self.load else "Memory"

    @property
    def predictors(self) -> str:
        return " and ".join(filter(None, (self.load, self.memory)))


def contributions(comparison: Comparison) -> Contributions | None:
    """The section, if the comparison has a plain timeout, and each kind of predictor by itself."""
    timeout = comparison.timeout
    if timeout is None:
        return None
    parts = [part for variant in comparison.variants if (part := _part(variant, timeout, comparison))]
    load = [part for part in parts if not part.memory]
    memory = [part for part in parts if not part.load]
    both = [part for part in parts if part.load and part.memory]
    if not (load and memory):
        return None

    sentences = [
        *_verdict("The load forecast", load, "boot_wait_mean_s", timeout),
        *_verdict("The memory predictor", memory, "wait_mean_s", timeout),
    ]
    if comparison.is_far:
        sentences.append("The baseline is too far from the log for these waits to stand for the site's.")
    reference = [
        Cell("No predictor", timeout.name),
        *(Cell(amount(metric, timeout.metrics.get(metric))) for metric in ("energy_kwh", *_WAITS)),
        Cell(amount("lost_work_share", timeout.metrics.get("lost_work_share"))),
    ]
    table = Table(
        ["Added to the timeout", *map(title, ("energy_kwh", *_WAITS, "lost_work_share"))],
        [reference, *(_row(part, timeout) for part in (*load, *memory, *both))],
        f"Percentages are changes from {quoted(timeout)}, in the first row. {RANGE_NOTE}",
    )
    return Contributions(sentences, table)


def _part(variant: Variant, timeout: Variant, comparison: Comparison) -> _Part | None:
    """What a variant adds to the timeout, unless that is nothing, or more than predictors."""
    ours = _keys(variant, comparison)
    theirs = _keys(timeout, comparison)
    forecasts = ours.get("power.policy") == "forecast"
    trims = ours.get("memory.policy") == "predicted"
    may_differ: tuple[str, ...] = ("name",)
    if forecasts:
        may_differ += ("power.",)
    if trims:
        may_differ += ("memory.",)
    differ = (key for key in ours.keys() | theirs.keys() if str(ours.get(key)) != str(theirs.get(key)))
    if variant.mismatch or not (forecasts or trims) or theirs.get("memory.policy") == "predicted":
        return None
    if not all(key.startswith(may_differ) for key in differ):
        return None
    load = ours.get("power.predictor", "lstm2d") if forecasts else ""
    memory = ours.get("memory.predictor", "two-stage") if trims else ""
    return _Part(variant, str(load), str(memory))


def _keys(variant: Variant, comparison: Comparison) -> dict[str, Any]:
    if comparison.sweep:
        return settings.flatten(comparison.sweep.scenario) | variant.settings
    assert variant.result  # only a sweep drops results
    return settings.flatten(variant.result.summary["scenario"])


def _row(part: _Part, timeout: Variant) -> list[Cell]:
    variant = part.variant
    note = _NOTES.get(part.predictors)
    energy = variant.change("energy_kwh", timeout) or 0
    cells = [
        Cell(f"{part.role}: {part.predictors}", f"{variant.name}; {note}" if note else variant.name),
        Cell(signed(energy), amount("energy_kwh", variant.metrics.get("energy_kwh"))),
    ]
    for metric in _WAITS:
        change = _clear_change(metric, variant, timeout)
        detail = NO_CLEAR_DIFFERENCE if change is None else signed(change)
        if (effect := variant.effect(metric, timeout)).ratio:
            detail = range_detail(effect, detail)
        cells.append(Cell(amount(metric, variant.metrics.get(metric)), detail, alarming=(change or 0) > 0))
    return [*cells, Cell(amount("lost_work_share", variant.metrics.get("lost_work_share")))]


def _clear_change(metric: str, variant: Variant, other: Variant) -> float | None:
    """A metric's relative change, or None if it is too small to matter or may be luck."""
    change = variant.change(metric, other)
    if metric not in noise.WAIT_METRICS:
        return change if change and abs(change) >= NOTABLE_ENERGY else None
    return change if variant.effect(metric, other).is_clear else None


def _verdict(subject: str, parts: list[_Part], aim: str, timeout: Variant) -> list[str]:
    """Whether the first predictor of a kind helps, and how it stands to its rivals and to the oracle."""
    models = [part for part in parts if not part.variant.oracle]
    if not models:
        return []
    first, *rivals = models
    metrics = dict.fromkeys(("energy_kwh", "wait_mean_s", aim))
    changes = {metric: _clear_change(metric, first.variant, timeout) or 0 for metric in metrics}
    gains = _listed({metric: change for metric, change in changes.items() if change < 0})
    costs = _listed({metric: change for metric, change in changes.items() if change > 0})
    if gains:
        text = f"{subject} by itself cuts {gains}" + (f", but raises {costs}." if costs else ".")
    else:
        effect = f"it raises {costs}" if costs else f"it makes {NO_CLEAR_DIFFERENCE} to energy or waits"
        text = f"{subject} doesn't help here: {effect}."

    if gains and not (changes["energy_kwh"] or changes["wait_mean_s"]):
        text += f" It makes {NO_CLEAR_DIFFERENCE} to energy or the mean wait."

    for bound in [part for part in parts if part.variant.oracle][:1]:
        most = _clear_change(aim, bound.variant, timeout) or 0
        if most < 0:
            text += f" An oracle would cut {_noun(aim)} by {share(-most)}."
        elif changes[aim] < 0:
            text += " An oracle does no better."
        else:
            text += f" Even an oracle would make no clear cut in {_noun(aim)}."
    unbeaten = [
        rival.predictors for rival in rivals if (_clear_change(aim, first.variant, rival.variant) or 0) >= 0
    ]
    if gains and unbeaten:
        text += f" For {_noun(aim)}, {first.predictors} is not clearly better than {' or '.join(unbeaten)}."
    return [text]


def _listed(changes: dict[str, float]) -> str:
    """Such as "energy by 3.1% and the mean wait by 20.0%"."""
    return listed([f"{_noun(metric)} by {share(abs(change))}" for metric, change in changes.items()])


def _noun(metric: str) -> str:
    return {"wait_mean_s": "the mean wait", "boot_wait_mean_s": "the wait for boots"}.get(metric, "energy")

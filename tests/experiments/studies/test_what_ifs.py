"""What-ifs at made-up sites, whose truth comes from a scheduler that shares no code with ours."""

import pytest

from batchcast.experiments.studies.calibration import try_site
from batchcast.experiments.studies.made_up import make_site


@pytest.mark.parametrize("cause", ["none", "chains", "partition_pools", "unusable_nodes", "holds"])
def test_the_range_holds_the_truth_and_no_event_is_invented(cause, tmp_path, monkeypatch):
    monkeypatch.setattr("batchcast.experiments.reporting.page.pictures.SECTIONS", {})
    found = try_site(make_site(50, days=42, causes=[cause]), tmp_path / "site", effort=0.2)
    assert found["more_low"] <= found["more_true"] <= found["more_high"] < 1
    assert found["more"] == pytest.approx(found["more_true"], abs=0.15)
    assert found["dated"] == (cause == "unusable_nodes")  # those are down all along

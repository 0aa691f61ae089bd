"""`verify` after `calibrate`, on the logs of a scheduler that is not ours."""

from batchcast.experiments.studies.verifying import grade, verifications


def test_the_verdicts_at_a_made_up_site(tmp_path):
    grades = [grade(found.resembles, truth) for _, truth, found in verifications(2, tmp_path)]
    assert "wrong" not in grades
    assert grades.count("right") >= len(grades) / 2

"""The output folder: the page, its data, and what it takes to act on them and to resume."""

import json
import shutil

from batchcast.experiments.advising._findings import SCENARIO, Answer, Finding
from batchcast.experiments.advising._site import as_toml
from batchcast.experiments.advising._study import Study
from batchcast.experiments.files.output import output_folder
from batchcast.workloads.hidden_paths import names_anonymised_log

KIND = "advise"
REPORT = "report.html"
ADVICE = "advice.json"
RECORDED = "recorded.toml"  # the scenario under the log's own starts

_INPUTS = "inputs.json"


def advice_files(study: Study, answers: dict[str, Answer], findings: list[Finding]) -> dict[str, str]:
    """The texts that go with a page of advice, by path."""
    texts = {ADVICE: json.dumps([finding.as_json() for finding in findings], indent=2) + "\n"}
    if study.is_far:
        texts[RECORDED] = as_toml(study.recorded_trials.scenario)
    for rank, finding in enumerate(findings, 1):
        if finding.slurm.diff:
            texts[f"finding-{rank}.diff"] = "\n".join(finding.slurm.diff) + "\n"
    for answer in answers.values():
        texts |= answer.files
    return texts


def publish(study: Study, texts: dict[str, str]) -> None:
    """Swap the whole folder at once, with these texts by path. One for another log is set aside and kept."""
    journal = study.trials.runs.journal
    workload = study.trials.runs.inputs.log(study.site.scenario)
    log = workload.inputs if workload else {}
    texts = texts | {SCENARIO: study.site.text, _INPUTS: json.dumps(log, indent=2) + "\n"}
    earlier = journal.folder / _INPUTS
    is_other_log = earlier.is_file() and set(json.loads(earlier.read_bytes()).values()) != set(log.values())
    with output_folder(journal.folder, journal.kind, keep_old=is_other_log) as new:
        journal.copy(new, [journal.result_folder(study.trials.baseline.key)])
        # The fit is of no use without the log's path, which a folder made for sharing must not have.
        if study.site.kept_fit and not names_anonymised_log(study.site.kept_fit):
            shutil.copy(study.site.kept_fit, new)
        for name, text in texts.items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(text, "utf-8")

"""Tell whether a job meets conditions such as a scenario has, on what is known before it runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from batchcast.sim.api._submissions import Submissions
from batchcast.sim.api.views import Job
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.own_columns import policy_columns
from batchcast.workloads.table.submission import SUBMISSION_COLUMNS
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms.filters import Conditions, matching

# What a job is submitted with, though a Job has no field for it.
_ALSO_KNOWN = ("application", "reservation", "het_job", "array_job")


class Matcher:
    """A function of a job. The log's jobs are all tested at once, which is far quicker."""

    def __init__(self, conditions: Mapping[str, Any], log: Workload, submissions: Submissions) -> None:
        try:
            self._conditions = TypeAdapter(Conditions).validate_python(conditions)
        except ValidationError as error:
            raise InputError(f"match: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
        self._log = log
        self._submissions = submissions
        self._of_log = matching(log, self._conditions, "match").tolist()
        known = {*SUBMISSION_COLUMNS, *_ALSO_KNOWN, *policy_columns(log.jobs)}
        for column in self._conditions:
            if column not in known:
                raise InputError(
                    f"match: {column} is not known before a job has run, so no policy may use it"
                )

    def __call__(self, job: Job) -> bool:
        logged = len(self._of_log)
        if job.index < logged:
            return self._of_log[job.index]
        jobs = self._log.jobs
        kinds = {name: "category" if kind == "category" else kind for name, kind in jobs.dtypes.items()}
        row = pd.DataFrame([self._submissions.rows[job.index - logged]], columns=jobs.columns).astype(kinds)
        return bool(matching(replace(self._log, jobs=row), self._conditions, "match")[0])

"""The built-in model of a job's run time and draw at another width or frequency."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from batchcast.workloads.table.submission import Submission
from batchcast.workloads.units import Share


@dataclass
class AmdahlBeta:
    """Amdahl's law for the width, and Hsu and Kremer's beta model for the frequency."""

    serial_share: Share = 0.05  # of the run at the width that the job asked for; more cores don't shorten it
    beta: Share = 0.5  # the share of the run that follows the clock; the rest waits, as for memory
    power_exponent: Annotated[float, Field(ge=0, le=5)] = 2.0  # 3 if the voltage fell as fast as the clock

    def scale(self, job: Submission, cores: int, frequency: float) -> tuple[float, float]:
        for_width = 1 + (1 - self.serial_share) * (job.cores / cores - 1)
        for_frequency = 1 + self.beta * (1 / frequency - 1)
        return for_width * for_frequency, frequency**self.power_exponent

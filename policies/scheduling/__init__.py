"""Schedulers, which decide which waiting jobs start now, and queue policies, which hold and order them."""

_HERE = "batchcast.policies.scheduling"

POLICIES = {
    "easy": f"{_HERE}.schedulers:Easy",
    "fcfs": f"{_HERE}.schedulers:Fcfs",
    "conservative": f"{_HERE}.schedulers:Conservative",
    "slurm": f"{_HERE}.slurm.policy:Slurm",
    "recorded": f"{_HERE}.recorded:Recorded",
}

QUEUE_POLICIES = {"as-submitted": f"{_HERE}.as_submitted:AsSubmitted"}

"""Memory policies: how much is reserved for each job."""

_HERE = "batchcast.policies.memory"

POLICIES = {
    "requested": f"{_HERE}.requested:Requested",
    "predicted": f"{_HERE}.predicted:Predicted",
}

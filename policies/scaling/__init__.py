"""Models of what another width or frequency does to a job."""

MODELS = {"amdahl-beta": "batchcast.policies.scaling.amdahl_beta:AmdahlBeta"}

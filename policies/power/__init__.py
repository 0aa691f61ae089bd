"""Power policies: which nodes are on."""

_HERE = "batchcast.policies.power"

POLICIES = {
    "always-on": f"{_HERE}.always_on:AlwaysOn",
    "timeout": f"{_HERE}.timeout:Timeout",
    "forecast": f"{_HERE}.forecast:Forecast",
}

"""Scenarios: their keys, loading them, and making a run's parts from them."""

"""Run many variants of a scenario, compare them, and pick one. The entry point is `runner.sweep`."""

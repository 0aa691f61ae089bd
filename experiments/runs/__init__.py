"""One run: replaying a scenario, and describing, storing and exporting its result."""

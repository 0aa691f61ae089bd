"""The default queue policy, which does nothing."""


class AsSubmitted:
    """Hold no job, and leave the order to the scheduler."""

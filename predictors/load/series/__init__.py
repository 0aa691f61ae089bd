"""The adapter for predictors of one number, such as the paper's network.

They see the load as a plain series, and forecast its next value. `forecaster` turns that into the chances
that the `forecast` power policy decides on.
"""

"""The one judge of a variant against its baseline. Sweeps, advice and reports only put it into words.

A `verdict` has a variant's `effect` on each metric, with an interval from `noise`; how its `groups` of jobs
fare; and whether it keeps the `rules`. `choice` picks the best of several, and `thresholds` says what counts.
"""

"""The one judge of a variant against its baseline. Sweeps, advice and reports only put it into words.

A `verdict` has a variant's `effect` on each metric, with an interval from `noise` and for the mean wait a
`ratio` with its range; how its `groups` of jobs fare; and whether it keeps the `rules`. `choice` picks the
best of several, `trust` says when no claim about waits is clear, and `thresholds` says what counts.
"""

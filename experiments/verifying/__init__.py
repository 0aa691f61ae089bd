"""Did the change work? A later log is replayed with and without it, and both are set beside the record.

`_carrying` moves a scenario from its earlier log to the later one, and `_replays` runs it both ways.
`resemblance` compares the waits, `evidence` looks for direct proof, and `verification` holds what they find.
`words` and `_page` say it, and `runner` holds this together.
"""

"""All that speaks to Slurm.

`collecting` takes a snapshot of a site, `importing` and `init` make a scenario of it, and `changes` turns a
change to that scenario into commands.
"""

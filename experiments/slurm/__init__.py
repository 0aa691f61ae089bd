"""All that speaks to Slurm.

keys          which scenario key stands for which of Slurm's settings, and in which unit
database      the QOS and associations in a snapshot
collecting/   takes a snapshot of a site
importing/    reads a site's settings into a scenario's tables, and `init` writes those as a file
changes/      turns a change to that scenario into a diff of slurm.conf, and commands
"""

"""The one judge of a variant against its baseline: noise, ranges, groups of jobs, and limits."""

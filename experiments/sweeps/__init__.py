"""Sweeps: many variants of one scenario, compared with a baseline.

`plan` lists the variants, `runs` gets each run from the `journal` or has `workers` do the `work`, `table`
and `advice` tell what `comparing` makes of them, and `folder` writes it down. `runner` holds this together.
"""

"""Follow the advice on a real Slurm, whose clock runs fast, and see whether it does what was predicted."""

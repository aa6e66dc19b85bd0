"""Checkpoints: what each output stores, so that the next run can go on from there."""

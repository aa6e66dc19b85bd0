"""Sending one table's batches through its steps, guards and rules."""

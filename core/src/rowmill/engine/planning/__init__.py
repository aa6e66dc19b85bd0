"""Binding a job to its source and outputs, and refusing what cannot work."""

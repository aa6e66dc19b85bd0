"""Simpler ways to write a transform or a source, as adapters to the contracts."""

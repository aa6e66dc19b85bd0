"""Dividing a job among processes or machines. The engine does not import this."""

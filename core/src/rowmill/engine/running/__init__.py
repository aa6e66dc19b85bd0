"""Rounds of moving and committing, and trying them again after an outage."""

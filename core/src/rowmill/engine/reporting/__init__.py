"""What a run tells the outside: safe error messages, events and the summary."""

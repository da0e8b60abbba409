"""Answers steps from history instead of sending them, and records runs for that."""

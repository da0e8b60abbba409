"""Writes, reads and queries the JSONL history."""

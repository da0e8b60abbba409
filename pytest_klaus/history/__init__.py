"""Writes, reads and questions the JSONL history."""

"""Snapshots, in the TypeScript tool's keys and files."""

"""Snapshot files and their entries, in the same format as the TypeScript klaus."""

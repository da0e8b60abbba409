"""The figures of docs/benchmarks.md. Run `python -m benchmarks` from the top of the repository."""

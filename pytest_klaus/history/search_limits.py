"""Limits on how much history is searched for a step's earlier passing executions."""

PASSING_RUNS = 10
MAX_DAYS = 60
MAX_BYTES = 256 * 2**20
# If those executions are larger than this together, only the latest are parsed, but at least MIN_PARSED.
MAX_PARSED_BYTES = 16 * 2**20
MIN_PARSED = 3

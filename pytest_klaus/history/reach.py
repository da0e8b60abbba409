"""How far back a step looks for its earlier passes."""

PASSES = 10
MAX_DAYS = 60
MAX_BYTES = 256 * 2**20
# Of large passes it parses only the latest, but enough for two pairs.
MAX_PARSED_BYTES = 16 * 2**20
MIN_PARSED = 3

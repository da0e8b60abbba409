"""What every other package may use: errors, JSON values, URLs, files."""

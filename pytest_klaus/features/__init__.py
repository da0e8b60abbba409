"""Each feature has a folder here, with its check, its options, its text and its command."""

"""What leans on the internals of pytest or of other plugins. Each part fails softly."""

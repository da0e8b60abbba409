"""The localhost app behind `klaus ui`."""

"""Lines of history to a flow: klaus promote."""

"""JSONPath."""

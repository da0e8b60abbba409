"""Drift: a passing step whose response has changed shape."""

"""Runs flows. Only masked records leave this package."""

"""YAML API flows as pytest tests. Every module is private; docs/ lists the public surface.

PYTEST_DONT_REWRITE: `klaus run` imports this package before pytest starts.
"""

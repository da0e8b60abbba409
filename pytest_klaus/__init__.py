"""YAML API flows as pytest tests. Apart from these two types, every name is private; docs/ lists the public surface.

PYTEST_DONT_REWRITE: `klaus run` imports this package before pytest starts.
"""

from pytest_klaus.api import FlowResult, Klaus

__all__ = ["FlowResult", "Klaus"]

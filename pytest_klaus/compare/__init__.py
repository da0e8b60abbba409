"""How two executions of a step differ, and which differences are noise."""

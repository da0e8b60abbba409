"""Assertions and captures. They read an exchange, and do no I/O."""

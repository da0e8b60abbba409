"""A flow's variables, and the templates that read them."""

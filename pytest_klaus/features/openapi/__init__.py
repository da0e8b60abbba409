"""OpenAPI 3.0 and 3.1: reading a document, checking responses against it, and what a run covered of it."""

"""OpenAPI documents to flows."""

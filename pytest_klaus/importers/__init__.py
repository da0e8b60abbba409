"""Turns curl commands, HAR files, Postman collections and OpenAPI documents into flows."""

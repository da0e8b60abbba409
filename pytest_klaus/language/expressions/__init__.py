"""Expressions: Jinja's syntax, evaluated over JSON values. Imported only when a template has one."""

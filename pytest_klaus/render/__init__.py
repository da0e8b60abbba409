"""Pure functions from records and problems to text and reports."""

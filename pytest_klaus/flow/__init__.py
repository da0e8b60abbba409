"""From YAML files to validated, frozen definitions."""

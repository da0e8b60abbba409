"""One file for each client. None imports its client: `watch` is given the module once the project has."""

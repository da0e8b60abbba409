"""The `klaus` command. Each command imports what is slow to load only when it runs."""

"""What all commands share: their output, and how they open history."""

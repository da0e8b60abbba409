"""What happened: exchanges, the records that are stored of them, and runs."""

"""Server-side apply and pruning, one verb a file."""

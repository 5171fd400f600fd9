"""What the optimiser reads from a lab book, and what it reports."""

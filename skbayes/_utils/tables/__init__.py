"""Tables as users hold them, read as arrays: columns, dates, levels and class labels."""

"""What a series suggests for the kernel before the fit: its periods, and the sizes of its parts."""

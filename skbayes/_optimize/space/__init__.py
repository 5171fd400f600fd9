"""Search spaces: how users write them, and how they map to the unit cube."""

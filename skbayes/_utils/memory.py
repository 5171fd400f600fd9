"""One limit on the size of an array, so that a size given by mistake is refused before it is allocated."""

MAX_FLOATS = 2e9  # 16 GB


def check_memory(n_floats: float, advice: str) -> None:
    """Refuse to hold more than ``MAX_FLOATS`` numbers. ``advice`` names the parameter to change.

    Multiply sizes as Python's integers or as floats: a product of NumPy's integers can wrap around.
    """
    if n_floats > MAX_FLOATS:
        raise ValueError(
            f"This needs about {8 * n_floats / 1e9:,.0f} GB of memory, and the limit is "
            f"{8 * MAX_FLOATS / 1e9:.0f} GB. {advice}"
        )

"""Updates of an estimator that either happen in full or not at all."""

from typing import Any


class unchanged_on_error:
    """Restore an object's attributes if the block raises. It must replace arrays, not write to them."""

    def __init__(self, owner: Any) -> None:
        self.attributes = vars(owner)

    def __enter__(self) -> None:
        self.saved = self.attributes.copy()

    def __exit__(self, error_type: type | None, *_: Any) -> None:
        if error_type is not None:
            self.attributes.clear()
            self.attributes.update(self.saved)

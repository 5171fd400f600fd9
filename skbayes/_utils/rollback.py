"""Updates of an estimator that either happen in full or not at all."""

from typing import Any


class unchanged_on_error:
    """Restore an object's attributes if the block raises. The block must replace arrays, not edit them."""

    def __init__(self, owner: Any) -> None:
        self.attributes = vars(owner)

    def __enter__(self) -> None:
        self.saved = self.attributes.copy()

    def __exit__(self, error_type: type | None, *_: Any) -> None:
        if error_type is not None:
            # The old values go back first, so that another thread never finds one of them missing.
            self.attributes.update(self.saved)
            for name in self.attributes.keys() - self.saved.keys():
                del self.attributes[name]

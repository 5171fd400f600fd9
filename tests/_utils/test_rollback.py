"""Updates that happen in full or not at all."""

from types import SimpleNamespace

import pytest

from skbayes._utils.rollback import unchanged_on_error


def test_old_attributes_are_in_place_while_new_ones_are_dropped():
    owner, seen = SimpleNamespace(kept=1, changed=2, deleted=3), []

    class Witness:
        """Looks at the owner in the middle of the rollback, as another thread might."""

        def __del__(self):
            seen.append(dict(vars(owner)))

    with pytest.raises(KeyboardInterrupt), unchanged_on_error(owner):
        owner.changed, owner.added = 0, Witness()
        del owner.deleted
        raise KeyboardInterrupt
    assert seen == [vars(owner)] == [{"kept": 1, "changed": 2, "deleted": 3}]

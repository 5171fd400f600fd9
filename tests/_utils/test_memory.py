import pytest

from skbayes._utils.memory import check_memory


def test_only_sizes_past_the_limit_are_refused():
    check_memory(2 * 10**9, "Lower n_samples.")
    with pytest.raises(ValueError, match=r"8,000 GB.*16 GB. Lower n_samples"):
        check_memory(10**12, "Lower n_samples.")

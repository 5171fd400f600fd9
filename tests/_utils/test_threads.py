"""However its users overlap, the limit on BLAS threads ends with the last of them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skbayes import FeatureGPRegressor
from skbayes._utils.threads import core_count, one_blas_thread


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("This BLAS has no threads to limit.")
        yield


def test_the_first_to_enter_may_leave_first():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert (counts(), core_count()) == ({1}, 2)
    assert counts() == {2}


def test_an_error_lifts_the_limit():
    with pytest.raises(KeyError), one_blas_thread():
        raise KeyError
    assert counts() == {2}


def test_the_passing_limit_of_another_library_is_not_put_back():
    other = threadpool_limits(1, "blas")
    with one_blas_thread():
        other.restore_original_limits()
    assert counts() == {2}


def test_fits_that_overlap_leave_the_threads_as_they_were():
    X = np.random.default_rng(0).normal(size=(20, 2))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: FeatureGPRegressor().fit(X[:n], X[:n, 0]), range(17, 20)))
    assert counts() == {2}

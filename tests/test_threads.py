"""The threads of BLAS are held back while a solver needs that, and then given back."""

import pytest
import scipy.linalg  # noqa: F401  It loads the second BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

import fpgame
from fpgame.threads import serial_blas


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        yield


@pytest.mark.parametrize("method", [None, "kinetic"])
def test_the_kinetic_equation_keeps_blas_to_one_thread(method):
    seen = set()
    case = fpgame.load_case("residuals", {"learning.step": 0.1}).replace({"solver.method": method})
    fpgame.solve(case, density=False, progress=lambda _: seen.update(blas_threads()))
    assert seen == {1} and blas_threads() == {2}


def test_the_limit_lasts_until_the_last_user_leaves_even_by_an_error():
    with pytest.raises(KeyError), serial_blas:
        with serial_blas:
            pass
        assert blas_threads() == {1}
        raise KeyError
    assert blas_threads() == {2}

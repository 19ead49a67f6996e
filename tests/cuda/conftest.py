"""`on_device(function, *arguments)` calls a function where `device="cuda"` works: on Numba's simulator, or on a GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from symdiff import SymdiffError
from symdiff.runtime.gpu import require_device
from tests.cuda.kernels import choose_the_simulator


@pytest.fixture(scope="session")
def simulated():
    # The simulator must be chosen before Numba is imported, so it needs a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), choose_the_simulator) as pool:
        yield lambda function, *arguments, **options: pool.submit(function, *arguments, **options).result()


@pytest.fixture(scope="session")
def gpu():
    try:
        require_device()
    except SymdiffError:
        pytest.skip("needs a GPU")
    return lambda function, *arguments, **options: function(*arguments, **options)


@pytest.fixture(params=["simulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def on_device(request):
    return request.getfixturevalue(request.param)

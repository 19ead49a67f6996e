"""The kernel cache, across processes and under damage."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import symdiff
from symdiff.backends import cache

SOURCE = """
from symdiff.backends.cache import kernel
from symdiff.backends.simd import asin, lanes, rows
LANES = lanes("float64", 4)

@kernel("void(float64[::1])")
def advance(array):
    x = rows(LANES, array, 0)
    x[0] = asin(x[0]) + {}
"""

SCRIPT = f"""
import numpy as np
from symdiff.backends.cache import load
advance, x = load({SOURCE.format(1)!r}).advance, np.zeros(4)
advance(x)
print(x[0], "hit" if advance.stats.cache_hits else "miss")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMDIFF_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setattr(cache, "_modules", {})
    return tmp_path / "kernels"


def reload(shift):
    """Load as a new process would, check the kernel's result, and say whether it came from the disk."""
    cache._modules.clear()
    advance, x = cache.load(SOURCE.format(shift)).advance, np.zeros(4)
    advance(x)
    assert np.all(x == shift)
    return bool(advance.stats.cache_hits)


def start(**options):
    return subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True, **options)


def finish(process):
    return process.communicate(timeout=120)[0].split()


def test_threads_share_one_module():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(cache.load, [SOURCE.format(2)] * 4))) == 1


def test_each_source_has_its_own_entry():
    assert [reload(3), reload(4), reload(3), reload(4)] == [False, False, True, True]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:999] + b"??" + data[1001:]],
    ids=["empty", "truncated", "altered"],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    reload(5)
    (entry,) = folder.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [reload(5), reload(5)] == [False, True]


def test_an_entry_in_the_wrong_place_is_not_served(folder):
    reload(6)
    reload(7)
    first, second = folder.glob("*/*")
    shutil.copy(first, second)
    assert sorted([reload(6), reload(7)]) == [False, True]


def test_a_directory_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file is in the way")
    assert [reload(8), reload(8)] == [False, False]


def test_a_read_only_directory_is_still_read(folder):
    reload(9)
    folder.chmod(0o500)
    try:
        assert [reload(9), reload(10)] == [True, False]
    finally:
        folder.chmod(0o700)


def test_an_upgrade_of_numba_compiles_again(monkeypatch):
    reload(11)
    monkeypatch.setattr(numba, "__version__", "999")
    monkeypatch.setattr(cache, "_environment", cache._environment.__wrapped__)
    assert not reload(11)


def test_disabling_the_jit_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    with pytest.raises(symdiff.SymdiffError, match="NUMBA_DISABLE_JIT"):
        reload(13)


def test_concurrent_writers_then_a_reader_then_an_edited_library(folder, tmp_path):
    copy = shutil.copytree(Path(symdiff.__file__).parent, tmp_path / "symdiff")
    assert [finish(writer)[0] for writer in [start(cwd=tmp_path), start(cwd=tmp_path)]] == ["1.0", "1.0"]
    assert len(list(folder.glob("*/*"))) == 1
    assert finish(start(cwd=tmp_path)) == ["1.0", "hit"]
    with (copy / "backends/simd/functions.py").open("a") as library:
        library.write("asin = exp\n")
    assert finish(start(cwd=tmp_path)) == ["2.0", "miss"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    locked = threading.Event()

    def hold_the_compiler():
        with global_compiler_lock:
            locked.set()
            time.sleep(0.2)

    threading.Thread(target=hold_the_compiler).start()
    locked.wait()
    child = multiprocessing.get_context("fork").Process(target=reload, args=(12,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0

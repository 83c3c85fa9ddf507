"""A kernel runs whatever has become of its cache."""

import shutil

import numba
import pytest

from fivefold.kernels.jit import jit_kernel


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def came_from_the_cache():
    compiled = jit_kernel(double)
    assert compiled(4) == 8
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:20], lambda data: data[:100] + bytes(200) + data[300:]],
    ids=["cut", "zeroed"],
)
def test_a_damaged_cache_is_made_again(folder, suffix, damage):
    assert not came_from_the_cache()
    [path] = folder.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert not came_from_the_cache()
    assert came_from_the_cache()


def test_a_cache_that_can_no_longer_be_written(folder):
    compiled = jit_kernel(double)
    shutil.rmtree(folder)
    folder.write_text("a file where the folder was")
    assert compiled(4) == 8

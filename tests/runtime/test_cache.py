from dataclasses import dataclass

import numpy as np
import pytest

from paceline.runtime import cache


@dataclass
class Numbers:
    values: np.ndarray
    scale: float


def fetch(key, scale):
    return cache.cached(Numbers, key, lambda: Numbers(np.arange(1000.0), scale))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: b"", lambda data: data[:4000] + b"x" + data[4001:]]
)
def test_an_entry_is_reused_until_it_is_damaged(damage):
    assert [fetch("a", 1.0).scale, fetch("a", 2.0).scale] == [1, 1]
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert fetch("a", 3.0).scale == 3


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert fetch("a", 1.0).scale == 1


def test_the_cache_stays_within_its_limit(monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 20_000)
    for key in "abcd":
        fetch(key, 1.0)
    assert len(list(cache.cache_folder().iterdir())) == 2


def test_the_last_few_entries_stay_in_memory_only_on_request():
    memory = {}
    with cache.kept_in(memory):
        first = fetch("a", 1.0)
        for key in range(20):
            fetch(str(key), 2.0)
            assert fetch("a", 2.0) is first
    assert len(memory) == cache.KEPT_IN_MEMORY
    assert fetch("a", 2.0) is not first

import json

import numpy as np
import pytest
import xarray as xr

import paceline
from paceline import InputError
from paceline.runtime.store import open_sink

FIXED = xr.Dataset({"time": ("time", [0.0, 0.5, 1.0])}, attrs={"kind": "test"})


def write(store, value=1.0, overwrite=False):
    with open_sink(store, "same", overwrite) as sink:
        sink.begin(FIXED)
        for count in (2, 1):
            sink.write(
                xr.Dataset(
                    {"field": ("time", np.full(count, value)), "who": ("time", np.full(count, "é", object))}
                )
            )
        return sink.finish({"note": "done"})


def test_a_store_holds_what_memory_would(tmp_path):
    stored, in_memory = write(tmp_path / "new/folder/a.zarr"), write(None)
    assert stored.attrs == in_memory.attrs
    assert stored.field.values.tolist() == in_memory.field.values.tolist() == [1, 1, 1]
    assert stored.who.values.tolist() == ["é"] * 3


@pytest.mark.parametrize("name", ["a.zarr", "a.incomplete.zarr"])
def test_overwrite_spares_a_folder_that_is_not_a_store(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="not a paceline store"):
        write(tmp_path / "a.zarr", overwrite=True)
    assert (tmp_path / name / "thesis.tex").exists()


def test_the_old_store_stays_until_the_new_one_is_whole(tmp_path):
    write(tmp_path / "a.zarr", 1.0)
    with open_sink(tmp_path / "a.zarr", "other", overwrite=True) as sink:
        sink.begin(FIXED)
        sink.write(xr.Dataset({"field": ("time", [2.0])}))
    assert paceline.open(tmp_path / "a.zarr").field.values.tolist() == [1, 1, 1]
    assert write(tmp_path / "a.zarr", 3.0, overwrite=True).field.values.tolist() == [3, 3, 3]


def test_two_runs_cannot_write_one_store(tmp_path):
    with open_sink(tmp_path / "a.zarr", "same", overwrite=False) as sink:
        sink.begin(FIXED)
        with pytest.raises(InputError, match="another run"):
            write(tmp_path / "a.zarr")


def test_a_flipped_bit_is_an_error(tmp_path):
    write(tmp_path / "a.zarr")
    chunk = tmp_path / "a.zarr/field/c/0"
    damaged = bytearray(chunk.read_bytes())
    damaged[-6] ^= 1
    chunk.write_bytes(damaged)
    with pytest.raises(ValueError, match="checksum"):
        paceline.open(tmp_path / "a.zarr").load()


def test_a_later_format_is_refused(tmp_path):
    write(tmp_path / "a.zarr")
    path = tmp_path / "a.zarr/zarr.json"
    metadata = json.loads(path.read_text())
    metadata["attributes"]["format_version"] += 1
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="upgrade"):
        paceline.open(tmp_path / "a.zarr")

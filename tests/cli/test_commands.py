import json
import subprocess
import sys
import warnings

import pytest
import xarray as xr
from matplotlib.image import imread
from PIL import Image

from harness import invoke, needs_no_gpu, real_cluster
from paceline.ecg import load_case

SHORT = ["--set", "duration_ms=700", "--set", "windows_per_task=20"]


pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def test_a_run_ends_with_a_store_a_picture_and_a_summary(tmp_path):
    ran = invoke("ecg", *SHORT)
    assert ran.exit_code == 0
    assert "QRS" in ran.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sinus.png", "sinus.zarr"]
    assert (imread("sinus.png")[..., :3].max(axis=2) < 0.2).mean() > 0.002  # ink
    with warnings.catch_warnings(action="error"):
        stored = xr.open_zarr("sinus.zarr").load()
    assert stored.time.dtype == float
    assert float(stored.ecg.sel(lead="II").max()) > 0.5

    shown = json.loads(invoke("show", "sinus.zarr", "--json").stdout)
    assert shown["case"]["duration_ms"] == 700
    assert sum(processor["windows"] for processor in shown["processors"]) == 234
    assert 75 <= shown["measurements"]["qrs_ms"] <= 110
    assert invoke("show", "sinus.zarr").stdout in ran.stdout

    assert invoke("plot", "sinus.zarr", "--view", "activation").stdout == "Wrote sinus-activation.png\n"
    assert invoke("plot", "sinus.zarr", "-o", "figures/leads.pdf").exit_code == 0
    assert (tmp_path / "figures/leads.pdf").read_bytes().startswith(b"%PDF")
    assert "did you mean activation" in invoke("plot", "sinus.zarr", "--view", "activate").stderr


@pytest.mark.parametrize("duration_ms", [1, 100, 260])
def test_a_run_too_short_for_a_beat_still_ends_well(duration_ms):
    ran = invoke("ecg", "--set", f"duration_ms={duration_ms}", "--set", r"name=$\bad{$ [b]")
    assert "no whole QRS" in ran.stdout
    assert r"$\bad{$ [b]" in ran.stdout
    assert invoke("plot", "sinus.zarr", "--view", "activation").exit_code == 0


def test_a_finished_store_is_replaced_only_on_request():
    invoke("ecg", "--set", "duration_ms=30")
    refused = invoke("ecg", "--set", "duration_ms=60")
    assert (refused.exit_code, xr.open_zarr("sinus.zarr").sizes["time"]) == (2, 10)
    assert "--overwrite" in refused.stderr
    invoke("ecg", "--set", "duration_ms=60", "--overwrite")
    assert xr.open_zarr("sinus.zarr").sizes["time"] == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ecg", "absent.toml"], "cannot read the case absent.toml"),
        (["ecg", "sinsu"], "did you mean sinus"),
        (["ecg", "--set", "heart_rate=60"], "did you mean heart_rate_bpm"),
        (["ecg", "--set", "spacing_mm=-1"], "spacing_mm cannot be -1: give a number from 0.4 up to 3"),
        (["ecg", "--set", "duration_ms=nan"], "duration_ms cannot be nan"),
        (["ecg", "--set", "duration_ms"], "KEY=VALUE"),
        (["ecg", "--set", "duration_ms=600000", "--set", "window_ms=1"], "limit of 200,000"),
        (["ecg", "--scheduler", "nonsense://"], "no Dask scheduler answers"),
        pytest.param(["ecg", "--device", "gpu"], "a GPU was asked for", marks=needs_no_gpu),
        (["cases", "stv"], "did you mean svt"),
        (["show", "absent.zarr"], "does not exist"),
        (["plot", "."], "not a paceline store"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(tmp_path, arguments, message):
    ran = invoke(*arguments)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_every_listed_case_prints_as_a_file_that_loads_as_itself(tmp_path):
    names = [line.split()[0] for line in invoke("cases").stdout.splitlines()]
    assert {"sinus", "svt"} <= set(names)
    for name in ("sinus", "svt"):
        (tmp_path / f"{name}.toml").write_text(invoke("cases", name).stdout)
        assert load_case(f"{name}.toml") == load_case(name)


def test_doctor_names_a_worker_that_lacks_the_gpus_it_declares(tmp_path):
    assert invoke("doctor").exit_code == 0
    with real_cluster(tmp_path, [["--nthreads", "1", "--resources", "GPU=99"]]) as (client, _):
        ran = invoke("doctor", "--scheduler", client.scheduler.address)
    assert ran.exit_code == 1
    assert "plugin installed" in ran.stdout
    assert "declares GPU=99" in ran.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, paceline.cli; print({'numpy', 'dask', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


TINY_FLOW = ["--set", "cells=[8, 8]", "--set", "frames=2", "--set", "end_time=0.01"]


def test_the_picture_of_a_run_does_not_replace_the_mask_of_its_case(tmp_path):
    mask = Image.new("L", (8, 8), "white")
    mask.paste(0, (3, 3, 5, 5))
    mask.save("wing.png")
    before = (tmp_path / "wing.png").read_bytes()
    (tmp_path / "wing.toml").write_text('base = "pulse"\nsolids.wing.image = "wing.png"')
    assert "wing.zarr and wing-fields.png" in invoke("flow", "wing.toml", *TINY_FLOW).stdout
    assert invoke("plot", "wing.zarr").stdout == "Wrote wing-fields.png\n"
    assert (tmp_path / "wing.png").read_bytes() == before


@pytest.mark.parametrize(("output", "stem"), [("~/a.zarr", "home/a"), ("~ old.zarr", "~ old")])
def test_a_tilde_means_the_same_for_a_store_and_its_picture(tmp_path, monkeypatch, output, stem):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert invoke("flow", f"--output={output}", *TINY_FLOW).exit_code == 0
    assert (tmp_path / f"{stem}.zarr").is_dir()
    assert (tmp_path / f"{stem}.png").is_file()
    assert not (tmp_path / "~").exists()

"""Whatever a user names things, files, pictures and the terminal hold it as text."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
import wfdb
from click.testing import CliRunner

from paceline import InputError, ecg, flow
from paceline.cli import main
from paceline.cli.results import draw, echo_lines

NAME = r"$\no{$ <b>&[red] é"  # as mathtext, it does not parse


@pytest.fixture(scope="module")
def named():
    catheters = {NAME: {"chamber": "rv"}}
    case = ecg.load_case(name=NAME, spacing_mm=3, duration_ms=800, windows_per_task=300, catheters=catheters)
    return ecg.simulate(case, device="cpu")


@pytest.fixture(scope="module")
def runs():
    case = ecg.load_case(name=NAME, spacing_mm=3, duration_ms=800, regions={"$^$": {"walls": ["rv"]}})
    return ecg.sweep(case, {"description": [NAME, "# é " * 100], "regions.$^$.apd_factor": [1.1]})


@pytest.fixture(scope="module")
def gas():
    return flow.simulate(flow.load_case(name=NAME, cells=(8, 8), frames=2, end_time=0.01), device="cpu")


@pytest.mark.parametrize(
    ("result", "view"),
    [
        *[("named", view) for view in ("leads", "vectorcardiogram", "anatomy")],
        *[("runs", view) for view in ("leads", "measurements")],
        ("gas", "fields"),
    ],
)
def test_pictures_show_names_as_typed(request, tmp_path, result, view):
    with mpl.rc_context({"svg.fonttype": "none"}):
        path = draw(request.getfixturevalue(result), tmp_path / "a.zarr", view, tmp_path / "a.svg")
    assert any(NAME in text for text in ElementTree.parse(path).getroot().itertext())


def test_a_wfdb_header_keeps_long_text_within_the_formats_lines(runs, tmp_path):
    header, _ = ecg.export(runs, tmp_path / ("r" * 50), "wfdb", run=1)
    lines = header.read_text("ascii").splitlines(keepends=True)
    assert max(map(len, lines)) <= 255
    notes = json.loads("".join(line.strip("# \r\n") for line in lines[14:]))
    assert (notes["case"], notes["description"]) == (f"{NAME}, run 1", "# é " * 100)
    assert wfdb.read_record(header.with_suffix(""), layout="uniform").signals.values.shape == (400, 12)
    with pytest.raises(InputError, match="up to 50 letters"):
        ecg.export(runs, tmp_path / ("r" * 51), "wfdb", run=1)


@pytest.mark.parametrize("format", ["edf", "vtk", "csv"])
def test_other_exports_hold_no_text_of_the_users(named, tmp_path, format):
    files = ecg.export(named, tmp_path, format, rate_hz=10)
    assert not [file for file in files if b"[red]" in file.read_bytes() or "$" in file.name]


def test_a_terminal_is_sent_no_commands(capsys):
    echo_lines([("Case", "a\x1b]0;title\x07\rb\nc")])
    assert capsys.readouterr().out == "Case  a\\x1b]0;title\\x07\\rb\n      c\n"
    assert "\\x1b[2J.zarr" in CliRunner().invoke(main, ["show", "\x1b[2J.zarr"], color=True).stderr


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path):
    flow.simulate(flow.load_case(name="波", cells=(8, 8), frames=2), store=tmp_path / "a.zarr", device="cpu")
    command = [sys.executable, "-m", "paceline", "show", tmp_path / "a.zarr"]
    shown = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (shown.returncode, b"\\u6ce2" in shown.stdout) == (0, True)

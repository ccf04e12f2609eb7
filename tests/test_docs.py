"""The manual's snippets run."""

import re
import subprocess
import sys

import pytest

from harness import ROOT, real_cluster
from paceline import ecg, flow


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/anatomy.md",
        "docs/flow.md",
        "docs/results.md",
        "docs/sweeps.md",
    ],
)
def test_python_snippets_run_without_a_complaint(tmp_path, page):
    (code,) = snippets(page, "python")
    assert_runs(code, tmp_path)


def test_the_schedulers_snippets_run_on_a_cluster(tmp_path):
    with real_cluster(tmp_path, [["--nthreads", "2"]], preload=False) as (client, _):
        code = "".join(snippets("docs/scheduler.md", "python"))
        assert_runs(code.replace("tcp://HOST:8786", client.scheduler.address), tmp_path)
    assert (tmp_path / "schedule.png").exists()


def assert_runs(code, folder):
    run = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout


def test_case_files_load(tmp_path):
    path = tmp_path / "case.toml"
    path.write_text(*snippets("docs/running.md", "toml"))
    assert ecg.load_case(path).av_node.delay_ms == 160
    path.write_text(*snippets("docs/flow.md", "toml"))
    assert flow.simulate(flow.load_case(path, end_time=0.01), device="cpu").u[-1, :, 0].min() > 0

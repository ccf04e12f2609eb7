"""Runs whose GPU passes its check, and then runs out of memory. A stand-in for CuPy plays that GPU."""

import contextlib
import sys
import types
import warnings

import numpy as np
import pytest
import xarray as xr

import paceline
from flow_cases import stirred
from harness import wait_until
from paceline.ecg import tasks
from paceline.runtime import cluster, survey
from paceline.runtime.devices import Gpus
from paceline.runtime.errors import GpuError


def out_of_memory(*_, **__):
    raise MemoryError("Out of memory allocating 1,024 bytes")


@pytest.fixture
def gpu(monkeypatch):
    found = types.SimpleNamespace(gpus=Gpus({0: "stand-in"}, memory_bytes=10**10))
    cuda = types.SimpleNamespace(Device=lambda _: contextlib.nullcontext())
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda, array=out_of_memory))
    monkeypatch.setattr(tasks, "_solver_on", out_of_memory)
    for module in (cluster, survey, tasks):
        monkeypatch.setattr(module, "find_gpus", lambda *_: found.gpus)
    return found


def test_an_ecg_goes_on_without_it_and_says_so(sinus, gpu):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = paceline.ecg.simulate(paceline.ecg.load_case(duration_ms=450))
        wait_until(lambda: any("without a GPU" in str(each.message) for each in caught))
    assert np.array_equal(result.potential, sinus.potential[:150])
    assert set(result.device.values) == {"cpu"}


@pytest.mark.parametrize(("memory_bytes", "cause"), [(10**10, "Out of memory"), (1000, "would fit")])
def test_a_flow_goes_on_without_it_and_says_so(gpu, memory_bytes, cause):
    gpu.gpus, case = Gpus({0: "stand-in"}, memory_bytes=memory_bytes), stirred("central", "channel")
    with pytest.warns(UserWarning, match=f"without a GPU: .*{cause}"):
        result = paceline.flow.simulate(case)
    xr.testing.assert_equal(result, paceline.flow.simulate(case, device="cpu"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("simulation", ["ecg", "flow"])
def test_a_run_that_asked_for_it_stops_with_the_cause(simulation):
    with pytest.raises(GpuError, match=r"GPU 0 of .* has failed \(MemoryError: Out of memory"):
        getattr(paceline, simulation).simulate(device="gpu")

"""Imports point one way."""

import ast

import pytest

from harness import ROOT

PACKAGE = ROOT / "pipeline/paceline"
FORBIDDEN = {
    "scheduling/**/*.py": ("paceline.runtime", "paceline.ecg", "paceline.flow", "paceline.cli"),
    "scheduling/policies/*.py": ("dask", "distributed"),
    **{
        f"scheduling/{name}.py": ("dask", "distributed")
        for name in ("dispatcher", "horizon", "queues", "timing", "work")
    },
    "runtime/*.py": ("paceline.ecg", "paceline.flow", "paceline.cli"),
    "ecg/**/*.py": ("paceline.flow", "paceline.cli"),
    **{
        f"ecg/{name}/*.py": ("dask", "distributed", "zarr", "xarray")
        for name in ("anatomy", "excitation", "potentials")
    },
    "flow/**/*.py": ("paceline.ecg", "paceline.cli"),
    "flow/schemes/*.py": ("dask", "distributed", "zarr", "xarray"),
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("pattern", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(pattern):
    paths = list(PACKAGE.glob(pattern))
    assert paths
    assert not [
        (path.name, name)
        for path in paths
        for name in imports_of(path)
        if name.startswith(FORBIDDEN[pattern])
    ]

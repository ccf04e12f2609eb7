"""Cell-steps a second of `paceline.flow.layers`, start-up aside, and of plain NumPy on the same problem.

    python benchmarks/flow.py --cells 256 2048 --numpy
    python benchmarks/flow.py --cells 4096 --gpu-workers 1

Without workers, it runs on one CPU core. With them, through `dask-scheduler` and `dask-worker`.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from paceline.flow import layers, load_case
from paceline.runtime.cluster import open_cluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import real_cluster


def central_in_numpy(first, case, steps, dt):
    """The central scheme with insulated walls, as array slices. Returns the last pressure."""
    gamma, h = case.gas.gamma, 1 / case.cells[0]
    mu0, k0 = 4 / 3 * case.gas.viscosity, gamma * case.gas.viscosity / case.gas.prandtl
    state = np.stack(
        [1 / first.density.values, first.u.values, first.v.values, gamma * first.pressure.values]
    )

    def slopes(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h), (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def bends(f):
        twice = 2 * f[1:-1, 1:-1]
        return (f[1:-1, 2:] + f[1:-1, :-2] - twice) / h**2, (f[2:, 1:-1] + f[:-2, 1:-1] - twice) / h**2

    def twist(f):
        return (f[2:, 2:] - f[2:, :-2] - f[:-2, 2:] + f[:-2, :-2]) / (4 * h**2)

    for _ in range(steps):
        d, u, v, p = inner = state[:, 1:-1, 1:-1]
        (d_x, d_y), (u_x, u_y), (v_x, v_y), (p_x, p_y) = map(slopes, state)
        (u_xx, u_yy), (v_xx, v_yy), heat = bends(state[1]), bends(state[2]), sum(bends(state[0] * state[3]))
        friction = u_x**2 - u_x * v_y + v_y**2 + 0.75 * (u_y + v_x) ** 2
        rates = (
            d * (u_x + v_y) - u * d_x - v * d_y,
            d * (mu0 * (u_xx + 0.75 * u_yy + 0.25 * twist(state[2])) - p_x / gamma) - u * u_x - v * u_y,
            d * (mu0 * (v_yy + 0.75 * v_xx + 0.25 * twist(state[1])) - p_y / gamma) - u * v_x - v * v_y,
            k0 * heat + mu0 * gamma * (gamma - 1) * friction - gamma * p * (u_x + v_y) - u * p_x - v * p_y,
        )
        for field, rate in zip(inner, rates, strict=True):
            field += dt * rate
        for walled in (state[::3], state[::3].swapaxes(1, 2)):
            walled[..., [0, -1]] = (4 * walled[..., [1, -2]] - walled[..., [2, -3]]) / 3
    return state[3] / gamma


def timed(case, client, device, steps):
    """Frames 0 and 1, and the median rate over three frames of `steps` each."""
    dt = min(0.1 / case.cells[0], 50 / case.cells[0] ** 2, 5e-4)
    frames = layers(
        load_case(case, end_time=3 * steps * dt, frames=4, max_time_step=dt), client=client, device=device
    )
    kept, clock = [], []
    for layer in frames:
        clock.append(time.perf_counter())
        kept = [*kept, layer][:2]
    assert int(layer.step) == 3 * steps
    return kept, dt, steps * np.prod(case.cells) / np.median(np.diff(clock))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[256])
    parser.add_argument("--schemes", nargs="+", default=["central", "finite-volume"])
    parser.add_argument("--precisions", nargs="+", default=["float64"])
    parser.add_argument("--gpu-workers", type=int, default=0)
    parser.add_argument("--cpu-workers", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=2, help="for each frame")
    parser.add_argument("--numpy", action="store_true")
    options = parser.parse_args()
    workers = [["--nthreads", "1", "--resources", "GPU=1"]] * options.gpu_workers + [
        ["--nthreads", "1"]
    ] * options.cpu_workers
    device = "gpu" if options.gpu_workers else "cpu"

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        if workers:
            client, _ = stack.enter_context(real_cluster(folder, workers))
        else:
            client = stack.enter_context(open_cluster(None, "cpu")).client
        for scheme, precision, cells in itertools.product(options.schemes, options.precisions, options.cells):
            case = load_case(
                "pulse",
                scheme=scheme,
                precision=precision,
                cells=(cells, cells),
                tiles=None if workers else (1, 1),
            )
            steps = 2
            while (rate := timed(case, client, device, steps)[2]) * options.seconds > 8 * steps * cells**2:
                steps *= 8
            steps = int(rate * options.seconds / cells**2) + 1
            kept, dt, rate = timed(case, client, device, steps)
            tiles = np.prod([len(sizes) for sizes in kept[0].pressure.chunks])
            line = f"{scheme} {precision} {cells}^2, {tiles} tiles: {rate / 1e6:,.1f} million a second"
            if options.numpy and scheme == "central":
                (first, second), dt, _ = timed(case, client, device, few := max(steps // 20, 2))
                first, second = client.gather(client.compute([first, second]))
                start = time.perf_counter()
                pressure = central_in_numpy(first, case, few, dt)
                ratio = rate * (time.perf_counter() - start) / (few * cells**2)
                difference = abs(pressure - second.pressure.values).max()
                line += f", {ratio:.1f} times NumPy, which differs by {difference:.0e}"
            print(line, flush=True)


if __name__ == "__main__":
    main()

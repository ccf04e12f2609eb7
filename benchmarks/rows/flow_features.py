"""Every other flow feature, on `cylinder` and on jobs of other sizes and shapes: time and peak memory.

`contenders/growth.py` says how to read the lines. Every run takes the same steps, and each job is timed once.
"""

import contextlib
import math
import tempfile

import msgspec

from comparison import Result, Timing
from contenders.growth import compared, cost, features_of
from paceline import flow

DT = 0.002  # within the stability limit of the finest grid
HEATED = {"solids.cylinder.temperature": 0.8}  # so that every view has something to draw


def measure(quick):
    cells, fine, thin, steps = (
        ((72, 48), (144, 96), (200, 37), 2) if quick else ((288, 192), (912, 608), (1000, 37), 40)
    )

    def case(cells, frames=6, **changes):
        span = {"end_time": (frames - 1) * steps * DT, "frames": frames, "max_time_step": DT}
        return flow.load_case(
            "cylinder", cells=cells, samples_per_frame=steps // 2, **span, **HEATED, **changes
        )

    cases = {"usual": case(cells), "fine": case(fine), "thin": case(thin), "long": case(cells, 51)}
    others = {
        "fine": ("{} x {} cells".format(*fine), math.prod(fine) / math.prod(cells)),
        "thin": ("{} x {} cells".format(*thin), math.prod(thin) / math.prod(cells)),
        "long": ("51 frames", 10),
    }

    def run(case, name="scratch"):
        return flow.simulate(case, store=f"{name}.zarr", device="cpu", overwrite=True, progress=False)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run(cases["usual"], "usual")
        usual = cost(run, cases["usual"], "usual")
        for name, size in others.items():
            yield compared("`cylinder`", usual, cost(run, cases[name], name), *size)

        starts = [case(own, 2, start={"store": "usual.zarr"}) for own in ((cells[0] + 1, cells[1]), fine)]
        run(starts[0])
        yield compared("Start from a frame", *(cost(run, own) for own in starts), *others["fine"])

        for feature, work in features_of("usual.zarr", export, ["vtk", "csv"]):
            work("usual.zarr")
            least = cost(work, "usual.zarr")
            for name in ("fine", "long"):
                yield compared(feature, least, cost(work, f"{name}.zarr"), *others[name])

        def stepping(name, case):
            run(flow.load_case(case, end_time=DT, frames=2))  # compiles its kernels
            return Timing(name, run(case).attrs["step_seconds"]["stepping"])

        bare = msgspec.structs.replace(cases["fine"], solids={}, probes={}, samples_per_frame=None)
        yield Result(
            f"Stepping with a solid, a probe and forces, {others['fine'][0]}",
            stepping("paceline", cases["fine"]),
            [stepping("without them", bare)],
        )


def export(format, store):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        flow.export(store, folder, format)

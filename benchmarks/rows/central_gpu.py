"""`central` on a GPU, against the limit that its memory sets to any kernel of one step a pass.

Such a kernel reads and writes four values a node, at best as fast as the GPU copies.
"""

from dataclasses import replace

import numpy as np

from comparison import Result, Timing, require_gpu, timed
from contenders.box import Box
from contenders.our_flow import time_box
from contenders.race import race

TARGET_RATES = {"float64": 90e9, "float32": 170e9}  # on an H100
# The first frame repeats itself every 256 cells, so a smaller box has the same corner. JAX solves that, and
# the corner is compared as far as no sound has come from the smaller box's other walls.
SMALLER, CORNER = 2048, 1024


def copy_bytes_per_second(size_bytes):
    """Read and written."""
    import cupy

    source, copies = cupy.ones(size_bytes // 8), 20
    target = cupy.empty_like(source)

    def copy():
        for _ in range(copies):
            cupy.copyto(target, source)
        cupy.cuda.Device().synchronize()

    return 2 * copies * source.nbytes / timed("copy", copy)[0].seconds


def measure(quick):
    require_gpu()
    boxes = [
        Box("central", precision, *((768, 64) if quick else (8192, steps)))
        for precision, steps in [("float64", 2048), ("float32", 3072)]
    ]
    smaller, corner = (512, 256) if quick else (SMALLER, CORNER)
    checks = [replace(box, cells=smaller) for box in boxes]
    corners = [
        frame[:, -corner:, -corner:] for _, [frame] in race(checks, "gpu", [("JAX", "with_jax", [{}])])
    ]
    bandwidth = copy_bytes_per_second(2**24 if quick else 2**31)
    for box, expected in zip(boxes, corners, strict=True):
        ours, frame = time_box(box, "gpu", corner=corner)
        rate = bandwidth / (8 * np.dtype(box.precision).itemsize)
        limit = Timing(f"the limit at {bandwidth / 1e12:.2f} TB/s,", box.amount[0] / rate)
        target = TARGET_RATES[box.precision] / rate
        yield Result(f"{box}, GPU", ours, [limit], target, box.agreement(frame, expected), box.amount)

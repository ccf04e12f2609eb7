"""Both flow schemes on a GPU at 256^2, against JAX with its time loop compiled."""

from comparison import Result, require_gpu
from contenders.box import Box
from contenders.our_flow import time_box
from contenders.race import race

JAX = [{"barriers": barriers, "graphs": graphs} for barriers in (False, True) for graphs in (False, True)]


def measure(quick):
    require_gpu()
    boxes = [
        Box(scheme, "float64", 256, 256 if quick else steps)
        for scheme, steps in [("central", 65536), ("finite-volume", 8192)]
    ]
    raced = race(boxes, "gpu", [("JAX", "with_jax", [*JAX, {"barriers": True, "unroll": 2}])])
    for box, (peers, frames) in zip(boxes, raced, strict=True):
        ours, frame = time_box(box, "gpu")
        yield Result(f"{box}, GPU", ours, peers, 2, box.agreement(frame, *frames), box.amount)

"""`finite-volume` on a GPU, against the same scheme in JAX and in torch.compile."""

from dataclasses import replace

from comparison import Result, require_gpu
from contenders.box import Box
from contenders.our_flow import time_box, time_command
from contenders.race import race

TARGETS = {"float64": 2.5, "float32": 2}
PEERS = [
    ("JAX", "with_jax", [{}, {"barriers": True}]),
    ("torch.compile", "with_torch", [{}]),
]


def measure(quick):
    require_gpu()
    boxes = [
        Box("finite-volume", precision, *((256, 32) if quick else (4096, steps)))
        for precision, steps in [("float64", 192), ("float32", 384)]
    ]
    raced = race(boxes, "gpu", PEERS)
    for box, (peers, frames) in zip(boxes, raced, strict=True):
        ours, frame = time_box(box, "gpu")
        agreement = box.agreement(frame, *frames)
        yield Result(f"{box}, GPU", ours, peers, TARGETS[box.precision], agreement, box.amount)
    yield time_command(replace(box, steps=2 * box.steps), "gpu")

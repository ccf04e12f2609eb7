"""`central` by grid size: the machine's cores with its GPU, against the cores alone."""

from comparison import Result, require_gpu
from contenders.box import Box
from contenders.our_flow import time_box

STEPS = {64: 32768, 256: 8192, 1024: 2048}  # by cells


def measure(quick):
    require_gpu()
    for cells, steps in [(64, 64)] if quick else STEPS.items():
        box = Box("central", "float64", cells, steps)
        alone, expected = time_box(box, "cpu", "CPU alone", frames=1)
        ours, frame = time_box(box, "gpu", "CPU + GPU")
        yield Result(
            f"{box}, {steps:,} steps, CPU + GPU", ours, [alone], None, box.agreement(frame, expected)
        )

"""Both flow schemes on one core, against NumPy slices."""

from comparison import Result, on_cores
from contenders.box import Box
from contenders.our_flow import time_box
from contenders.race import race


def measure(quick):
    with on_cores(1):
        for scheme, steps in [("central", 4096), ("finite-volume", 128)]:
            box = Box(scheme, "float64", *((64, 64) if quick else (256, steps)))
            [(peers, frames)] = race([box], "cpu", [("NumPy", "with_numpy", [{}])])
            ours, frame = time_box(box, "cpu", tiles=(1, 1))
            yield Result(f"{box}, one core", ours, peers, None, box.agreement(frame, *frames), box.amount)

"""`central` on one core, against pystencils and Devito."""

from dataclasses import replace

from comparison import Result, on_cores
from contenders.box import Box
from contenders.our_flow import time_box, time_command
from contenders.race import race

WIDE = ["-mprefer-vector-width=512"]
PYSTENCILS = [{}, {"flags": WIDE}, {"intrinsics": True}, {"intrinsics": True, "streaming": True}]
DEVITO = [{}, {"symbols": True}, {"blockinner": True, "blockrelax": True}]
PEERS = [("pystencils", "with_pystencils", PYSTENCILS), ("Devito", "with_devito", DEVITO)]


def measure(quick):
    with on_cores(1):
        for cells, steps in [(64, 64)] if quick else [(256, 16384), (2048, 256)]:
            box = Box("central", "float64", cells, steps)
            [(peers, frames)] = race([box], "cpu", PEERS)
            ours, frame = time_box(box, "cpu", tiles=(1, 1))
            yield Result(f"{box}, one core", ours, peers, 2, box.agreement(frame, *frames), box.amount)
        yield time_command(replace(box, steps=2 * steps), "cpu", tiles=(1, 1))

"""Whether time and memory grow faster than a job.

Each line gives the large job's time, beside the usual one's scaled up in proportion to the job. So a ratio
under 1 means that time grows faster than the job; the target leaves room for noise. Memory is the rise of
this process's peak over what it held before, and is marked where it outgrows the job. It needs Linux.
"""

import ctypes
import gc
import re
import time
from functools import partial
from pathlib import Path

import paceline
from comparison import Result, Timing
from paceline.results import summarise, views_of

TARGET = 0.8
NOISE_MB = 30


def features_of(store, export, formats):
    """Each opens the store anew, as a command does."""
    yield "Open", paceline.open
    yield "Measure and summarise", lambda store: summarise(paceline.open(store))
    for view in views_of(paceline.open(store)):
        yield f"Plot `{view}`", partial(draw, view)
    yield "Plot `schedule`", lambda store: paceline.open_schedule(store).plot().savefig("picture.png")
    for format in formats:
        yield f"Export `{format}`", partial(export, format)


def draw(view, store):
    picture = paceline.plot(paceline.open(store), view)
    if view == "animation":
        picture.save_gif(Path("picture.gif"))
    else:
        picture.savefig("picture.png")


def cost(work, *arguments):
    """Seconds, and MB."""

    def peak_mb():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before_mb, start = peak_mb(), time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start, peak_mb() - before_mb


def compared(feature, usual, large, size, times):
    (usual_s, usual_mb), (large_s, large_mb) = usual, large
    mark = " **OUTGROWS THE JOB**" if TARGET * large_mb > times * usual_mb + NOISE_MB else ""
    return Result(
        f"{feature}, {size} ({times:.2g} x): {large_mb:,.0f} MB{mark}; "
        f"usually {usual_s:.2f} s, {usual_mb:,.0f} MB",
        Timing("paceline", large_s),
        [Timing("in proportion", times * usual_s)],
        TARGET,
    )

"""Intervals and axis, read from the 12 leads alone, as an electrocardiograph reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from paceline.ecg.leads import LEADS
from paceline.runtime.arrays import Array

SLOWEST_QRS_MV_MS = 0.04  # root sum of squares over the leads; P and T waves stay below it
SMALLEST_P_MV = 0.04
LONGEST_WINDOW_MS = 10  # coarser samples cannot resolve a QRS complex


@dataclass(frozen=True)
class Beat:
    """Moments in ms. A wave that is hidden or cut off has none."""

    p_start: int | None
    qrs_start: int
    qrs_end: int
    t_end: int | None


@dataclass(frozen=True)
class Measurements:
    """Medians over the beats; None where the leads do not show it."""

    beats: int
    rate_bpm: float | None
    pr_ms: float | None
    qrs_ms: float | None
    qt_ms: float | None
    qtc_ms: float | None  # Fridericia's
    axis_deg: float | None


def every_ms(time_s: Array, ecg_mv: Array) -> Array:
    times = np.arange(round(time_s[-1] * 1000) + 1) / 1000
    return np.column_stack([np.interp(times, time_s, lead) for lead in ecg_mv.T])


def find_beats(ecg_mv: Array) -> list[Beat]:
    """The beats in leads sampled every ms, whose QRS complexes are whole."""
    speed = np.linalg.norm(ndimage.gaussian_filter1d(ecg_mv, 1.5, axis=0, order=1), axis=1)
    fast = ndimage.binary_closing(np.pad(speed > 0.07 * speed.max(), 12), np.ones(12))[12:-12]
    complexes = [
        span
        for (span,) in ndimage.find_objects(ndimage.label(fast)[0])
        if speed[span].max() > max(SLOWEST_QRS_MV_MS, 0.3 * speed.max())
    ]
    beats: list[Beat] = []
    quiet_from: int | None = 0
    for i, span in enumerate(complexes):
        limit = complexes[i + 1].start if i + 1 < len(complexes) else len(speed)
        t_end = _t_end(ecg_mv[: min(limit, span.start + 750)], span.stop + 40)
        p_start = (
            None if quiet_from is None else _p_start(ecg_mv[: span.start], max(quiet_from, span.start - 400))
        )
        if span.start > 0 and span.stop < len(speed) - 12:
            beats.append(Beat(p_start, span.start, span.stop - 1, t_end))
        quiet_from = t_end and t_end + 25
    return beats


def _t_end(ecg_mv: Array, start: int) -> int | None:
    """Where the steepest tangent to the T wave's descent meets the baseline."""
    size = np.linalg.norm(ecg_mv[start:], axis=1)
    if len(size) < 40:
        return None
    peak = int(size.argmax())
    ended = np.flatnonzero(size[peak:] < 0.25 * size[peak])
    if peak == 0 or not len(ended) or size[peak] < SMALLEST_P_MV:
        return None
    slope = np.gradient(size)[peak : peak + ended[0] + 1]
    steepest = int(slope.argmin())
    return start + peak + steepest - round(float(size[peak + steepest] / slope[steepest]))


def _p_start(ecg_mv: Array, start: int) -> int | None:
    """Where the leads leave the baseline, between the end of a T wave and the next complex."""
    size = np.linalg.norm(ecg_mv[start:], axis=1)
    if len(size) < 60:
        return None
    trough = int(size[:-40].argmin())
    size = size[trough:]
    peak = int(size[:-20].argmax())
    if size[peak] - size[0] < SMALLEST_P_MV:
        return None
    return start + trough + int(np.flatnonzero(size[:peak] <= 0.95 * size[0] + 0.05 * size[peak])[-1])


def measure(time_s: Array, ecg_mv: Array) -> Measurements:
    resolved = len(time_s) > 1 and time_s[1] - time_s[0] <= LONGEST_WINDOW_MS / 1000
    ecg_mv = every_ms(time_s, ecg_mv)
    beats = find_beats(ecg_mv) if resolved else []

    def median(values: Sequence[float]) -> float | None:
        return round(float(np.median(values)), 1) if values else None

    def axis_deg(beat: Beat) -> float:
        area = ecg_mv[beat.qrs_start : beat.qrs_end + 1].sum(axis=0)
        # An augmented lead is sqrt(3) / 2 as long as a limb lead.
        return float(
            np.degrees(np.arctan2(area[LEADS.index("aVF")] * 2 / np.sqrt(3), area[LEADS.index("I")]))
        )

    rr_ms = median(np.diff([beat.qrs_start for beat in beats]).tolist())
    qt_ms = median([beat.t_end - beat.qrs_start for beat in beats if beat.t_end])
    intervals_pr = [beat.qrs_start - beat.p_start for beat in beats if beat.p_start is not None]
    return Measurements(
        beats=len(beats),
        rate_bpm=rr_ms and round(60_000 / rr_ms, 1),
        pr_ms=median(intervals_pr) if 2 * len(intervals_pr) > len(beats) else None,
        qrs_ms=median([beat.qrs_end - beat.qrs_start for beat in beats]),
        qt_ms=qt_ms,
        qtc_ms=qt_ms and rr_ms and round(qt_ms / (rr_ms / 1000) ** (1 / 3), 1),
        axis_deg=median([axis_deg(beat) for beat in beats]),
    )

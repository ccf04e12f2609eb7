"""Records with cardiologists' marks, from the Lobachevsky University Database (Kalyakulina et al. 2020)."""

import numpy as np
import wfdb

from harness import VISIBLE_HUMAN
from paceline.ecg.leads import LEADS

LUDB = VISIBLE_HUMAN.parents[1] / "ecg-ludb-500hz"


def read_leads(record):
    """Seconds and mV. The stored integers are microvolts; the headers' gains are not to be trusted."""
    signals = wfdb.read_record(LUDB / record, kind="digital", layout="uniform").signals.values
    return np.arange(len(signals)) / 500, np.asarray(signals) / 1000


def marked_intervals(record):
    """PR, QRS and QT in ms, as medians over the beats, in two senses: of the median lead, and global.

    A global interval runs from the earliest mark in any lead to the latest (for PR, to the earliest QRS).
    """
    rows = []
    for lead in map(str.lower, LEADS):
        marks = wfdb.read_annotations(LUDB / record, annotator=lead)
        ms, symbols = marks.sample * 2.0, "".join(marks.symbol)
        for i in (i for i in range(len(symbols)) if symbols.startswith("(N)", i)):
            p_start = ms[i - 3] if symbols[:i].endswith("(p)") else np.nan
            t_end = ms[i + 5] if symbols.startswith("(t)", i + 3) else np.nan
            rows.append([p_start, ms[i], ms[i + 2], t_end])
    rows = np.array(sorted(rows, key=lambda row: row[1]))
    beats = np.split(rows, np.flatnonzero(np.diff(rows[:, 1]) > 150) + 1)
    outermost = np.array([[*np.fmin.reduce(beat[:, :2]), *np.fmax.reduce(beat[:, 2:])] for beat in beats])

    def intervals(marks):
        p_start, start, end, t_end = marks.T
        lengths = {"pr_ms": start - p_start, "qrs_ms": end - start, "qt_ms": t_end - start}
        return {name: np.nanmedian(ms) if np.isfinite(ms).any() else None for name, ms in lengths.items()}

    return {"median lead": intervals(rows), "global": intervals(outermost)}

"""Textbook criteria for a normal ECG, judged on the leads alone and without paceline's own measurements."""

import numpy as np


def read_leads(result):
    time_ms = np.arange(0, 1000 * float(result.time[-1]))
    return {
        str(lead): np.interp(time_ms, 1000 * result.time.values, result.ecg.sel(lead=lead).values)
        for lead in result.lead.values
    }


def qrs_spans(leads):
    """Start and end in ms of each complex: where the leads move at over 5% of their greatest speed."""
    speed = np.linalg.norm(np.gradient(np.array(list(leads.values())), axis=1), axis=0)
    fast = np.flatnonzero(speed > 0.05 * speed.max())
    runs = np.split(fast, np.flatnonzero(np.diff(fast) > 8) + 1)
    return [
        (run[0], run[-1])
        for run in runs
        if speed[run].max() > 0.4 * speed.max() and run[-1] < len(speed) - 10
    ]


def qrs_ms(result):
    return np.median([end - start for start, end in qrs_spans(read_leads(result))])


def assert_normal_sinus(result):
    leads = read_leads(result)
    spans = qrs_spans(leads)
    (start, end), rr_ms = spans[1], spans[1][0] - spans[0][0]
    size = np.linalg.norm(list(leads.values()), axis=0)
    p_wave, t_wave = slice(start - 280, start - 30), slice(end + 60, start + 520)
    qrs = {name: lead[start : end + 1] for name, lead in leads.items()}
    r, s = ({name: max((sign * wave).max(), 0) for name, wave in qrs.items()} for sign in (1, -1))

    assert abs(60_000 / rr_ms - 70) < 1
    for name in ("I", "II"):
        assert 0.05 <= leads[name][p_wave].max() < 0.25
        assert leads[name][p_wave].min() > -leads[name][p_wave].max() / 2
    p_start = p_wave.start + np.argmax(size[p_wave] > 0.02)
    assert 120 <= start - p_start <= 200
    assert 75 <= end - start <= 110
    assert -30 <= np.degrees(np.arctan2(qrs["aVF"].sum() * 2 / 3**0.5, qrs["I"].sum())) <= 90
    t_end = t_wave.start + np.flatnonzero(size[t_wave] > 0.1 * size[t_wave].max())[-1]
    assert 350 <= (t_end - start) / (rr_ms / 1000) ** (1 / 3) <= 450

    assert 0.05 < r["V1"] < s["V1"] / 2
    assert qrs["V1"].argmax() < qrs["V1"].argmin()
    chest = [f"V{number}" for number in range(1, 7)]
    assert next(name for name in chest if r[name] > s[name]) in ("V3", "V4")
    assert all(r[name] > 2 * s[name] for name in ("V5", "V6"))
    assert all(
        1 <= max(measure(qrs[name]) for name in chest) <= 4
        for measure in (np.ptp, lambda wave: abs(wave).max())
    )
    assert all(abs(lead[end + 20 : end + 61]).max() < 0.05 for lead in leads.values())
    for name in ("I", "II", "V3", "V4", "V5", "V6"):
        assert leads[name][t_wave].max() >= 0.05
        assert leads[name][t_wave].min() > -0.025
    assert all(leads[name][t_wave].max() < r[name] for name in ("II", "V5"))

import numpy as np
import pytest

import paceline
from paceline.ecg import Uniform, load_case, sweep
from paceline.ecg.sweeps.plan import parse_vary, plan_sweep

BEAT = load_case(duration_ms=700)
RANGES = {"av_node.delay_ms": Uniform(50, 120), "ventricles.apd_ms": Uniform(330, 420)}


def values_of(vary, samples=None, seed=0):
    return {key: values.tolist() for key, values in plan_sweep(BEAT, vary, samples, seed).values.items()}


def test_a_grid_has_every_combination_with_the_last_key_fastest():
    assert values_of(
        {"heart_rate_bpm": np.array([60, 90]), "av_node.conducts": ["both", "none", "antegrade"]}
    ) == {
        "heart_rate_bpm": [60, 60, 60, 90, 90, 90],
        "av_node.conducts": ["both", "none", "antegrade"] * 2,
    }


def test_a_sample_fills_its_ranges_independently_and_repeats_with_its_seed():
    vary = RANGES | {"seed": Uniform(1, 3), "av_node.conducts": ["both", "none"]}
    drawn = values_of(vary, 2000, seed=1)
    delays, durations = drawn["av_node.delay_ms"], drawn["ventricles.apd_ms"]
    assert np.quantile(delays, [0, 0.25, 0.5, 1]) == pytest.approx([50, 67.5, 85, 120], abs=2.5)
    assert abs(np.corrcoef(delays, durations)[0, 1]) < 0.1
    assert np.bincount(drawn["seed"]) == pytest.approx([0, 667, 667, 667], abs=70)
    assert drawn["av_node.conducts"].count("none") == pytest.approx(1000, abs=70)
    assert values_of(RANGES, 10, seed=1)["ventricles.apd_ms"] == durations[:10]
    assert not set(values_of(RANGES, 10, seed=2)["ventricles.apd_ms"]) & set(durations)


def test_command_line_values_are_toml_or_bare_words():
    texts = [
        "a=1:2.5",
        "b = -3:-1",
        "c=1, 2.5",
        "d=both,none",
        "e=[1,2],[]",
        'f="x,y","1:2"',
        r"g=C:\heart.nii",
    ]
    assert parse_vary(texts) == {
        "a": Uniform(1, 2.5),
        "b": Uniform(-3, -1),
        "c": [1, 2.5],
        "d": ["both", "none"],
        "e": [[1, 2], []],
        "f": ["x,y", "1:2"],
        "g": [r"C:\heart.nii"],
    }


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"heart_rate_bpm": (60, 100)}, "two values or a range"),
        ({"heart_rate_bpm": 60}, "give a list"),
        ({"heart_rate_bpm": []}, "no values"),
        ({"heart_rate_bpm": Uniform(60, float("inf"))}, "cannot range"),
    ],
)
def test_unclear_values_are_refused(vary, message):
    with pytest.raises(paceline.InputError, match=message):
        sweep(BEAT, vary, samples=2)

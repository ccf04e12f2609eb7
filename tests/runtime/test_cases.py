import re

import numpy as np
import pytest

from paceline import InputError
from paceline.ecg import load_case
from paceline.runtime.cases import parse_setting


def test_a_file_changes_only_the_keys_that_it_names(tmp_path):
    (tmp_path / "mine.toml").write_bytes(
        b'\xef\xbb\xbfbase = "svt"\r\n[pathways.left_lateral]\r\ndelay_ms = 50\r\n'
    )
    case, svt = load_case(tmp_path / "mine.toml"), load_case("svt")
    assert (case.name, case.duration_ms, case.pathways["left_lateral"].delay_ms) == ("mine", 4800, 50)
    assert case.pathways["left_lateral"].site == svt.pathways["left_lateral"].site


def test_changes_take_dicts_dotted_keys_and_numpy_values():
    by_dict = load_case(av_node={"delay_ms": np.float64(99)}, heart_rate_bpm=np.int64(50))
    assert by_dict == load_case(load_case(heart_rate_bpm=50), **{"av_node.delay_ms": 99})
    with pytest.raises(AttributeError):
        by_dict.duration_ms = 1


@pytest.mark.parametrize(
    ("text", "value"),
    [("a=1.5", 1.5), ("a = word", "word"), ('a="1"', "1"), ("a=[1, 2]", [1, 2]), ("a=x=y", "x=y")],
)
def test_settings_are_toml_values_or_bare_words(text, value):
    assert parse_setting(text) == ("a", value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"bundles.left_apical.site.hieght": 1},
            "unknown key bundles.left_apical.site.hieght: did you mean height?",
        ),
        ({"bundles.left_apical.delay_ms": float("inf")}, "bundles.left_apical.delay_ms cannot be inf"),
        ({"bundles.left_apical.site.wall": "ra"}, "in bundles.left_apical: site.wall is the ventricular end"),
        ({"pathways.new.delay_ms": 20}, "in pathways.new: add the key `site`"),
        ({"outputs": "all"}, "choose from leads, surfaces"),
        ({"windows_per_task": 1.5}, "give a whole number"),
        ({"nodes": 5}, "nodes cannot be 5"),
        ({"duration_ms": {"a": 1}}, "duration_ms"),
        ({"duration_ms": object()}, "duration_ms cannot be <object"),
    ],
)
def test_errors_name_the_key_and_the_remedy(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_case("sinus", **changes)


@pytest.mark.parametrize(
    ("text", "message"), [("duration_ms = ", "not valid TOML"), ('base = "stv"', "did you mean svt")]
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_case(tmp_path / "mine.toml")

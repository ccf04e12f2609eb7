import pytest

import paceline
from harness import VISIBLE_HUMAN
from paceline.ecg.subject import build_subject


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PACELINE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NUMBA_THREADING_LAYER", "workqueue")
        yield


@pytest.fixture(scope="session")
def subject():
    return build_subject(paceline.ecg.load_case())


@pytest.fixture(scope="session")
def sinus():
    return paceline.ecg.simulate("sinus", device="cpu")


@pytest.fixture(scope="session")
def visible_human():
    if not VISIBLE_HUMAN.exists():
        pytest.skip("the Visible Human anatomy is not in ../shared/data")
    return VISIBLE_HUMAN

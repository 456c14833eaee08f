import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("COVDESC_DATA")):
        pytest.skip("COVDESC_DATA is not set")
    return Path(folder)

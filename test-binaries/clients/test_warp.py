"""The tests that Warp ships for a CUDA device."""

import sysconfig
from pathlib import Path

import pytest
import shipped

FOLDER = Path(sysconfig.get_path("purelib")) / "warp/tests"


@pytest.mark.parametrize("file", sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("test_*.py")))
def test_shipped(file, tmp_path):
    shipped.check(FOLDER / file, "_cuda_0$", tmp_path)

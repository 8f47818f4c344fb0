"""The test suite that numba-cuda ships."""

import sysconfig
from pathlib import Path

import pytest
import shipped

FOLDER = Path(sysconfig.get_path("purelib")) / "numba_cuda/numba/cuda/tests"


@pytest.mark.parametrize("part", ["cudadrv", "cudapy", "core", "doc_examples", "nocuda", "nrt"])
def test_shipped(part, tmp_path):
    shipped.check(FOLDER / part, "", tmp_path)

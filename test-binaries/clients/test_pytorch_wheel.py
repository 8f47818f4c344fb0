"""PyTorch's wheel from PyPI holds no PTX, and its user is told what to install instead."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("work", ["torch.ones(3, device='cuda')", "(torch.ones(3).cuda() + 1).sum().item()"])
def test_one_line_names_a_build_that_works(work):
    outcome = subprocess.run([sys.executable, "-c", f"import torch; {work}"], capture_output=True, text=True)
    os.write(2, outcome.stderr.encode())
    [line] = [line for line in outcome.stderr.splitlines() if line.startswith("softwarp:")]
    print(line)
    assert outcome.returncode == 1
    assert "no PTX" in line
    assert "conda-forge's pytorch-gpu" in line

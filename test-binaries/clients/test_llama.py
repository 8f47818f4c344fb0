"""llama.cpp with every layer on the device, against its build for the CPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

TOOLCHAIN = Path(os.environ["SOFTWARP_TOOLCHAIN"])
TEXT = Path(__file__).parents[2] / "LICENSE-APACHE"


def run(build, program, model, *arguments):
    command = [TOOLCHAIN / f"llama-{build}/bin/llama-{program}", "-m", TOOLCHAIN / f"smollm/{model}.gguf", "-ngl", "99"]
    outcome = subprocess.run(
        [*command, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    os.write(2, outcome.stderr.encode())
    if build == "cuda":
        # Without a device it carries on with the CPU.
        assert re.search(r"offloaded (\d+)/\1 layers to GPU", outcome.stderr)
        assert re.search(r'ptx_jit::compile.*kernel="\w*rms_norm', outcome.stderr)
    return outcome


@pytest.mark.parametrize("model", ["F16", "Q8_0", "Q4_K_M"])
def test_perplexity_is_within_one_percent(model):
    def perplexity(build):
        log = run(build, "perplexity", model, "-f", TEXT, "-c", "256", "-b", "256", "--chunks", "4").stderr
        return float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1])

    ours, peer = perplexity("cuda"), perplexity("cpu")
    print(f"{model}: perplexity {ours} on the device, {peer} on the CPU")
    assert ours == pytest.approx(peer, rel=0.01)


@pytest.mark.parametrize("model", ["F16", "Q8_0", "Q4_K_M"])
def test_generates_sense(model):
    arguments = ["-no-cnv", "--temp", "0", "-n", "8", "-c", "256", "-p", "The capital of France is"]
    assert "Paris" in run("cuda", "completion", model, *arguments).stdout

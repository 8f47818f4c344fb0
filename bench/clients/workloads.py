"""Usage: workloads.py [NAME cuda|peer]

Times a client on its CUDA device, or on the peer that it has for CPUs. With no argument, lists the names.
A figure is printed as `row<TAB>column<TAB>value`, and times are in seconds.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

# Does the work once, waits for it, and gives a number that the device and the peer should agree on.
Step = Callable[[], float]
STEADY_SECONDS = 2


def report(column: str, value: float) -> None:
    print(f"{sys.argv[1]}\t{column}\t{value}", flush=True)


def cupy(size: int, cuda: bool) -> Step:
    xp = import_module("cupy" if cuda else "numpy")
    x = xp.sin(xp.arange(size, dtype="f4"))
    return lambda: float(xp.cumsum(xp.sort(xp.exp(x) * x + 1))[-1] + (x * x).sum())


def numba(size: int, cuda: bool) -> Step:
    np, math, device = import_module("numpy"), import_module("math"), import_module("numba.cuda")
    x, y = np.linspace(0, 1, size, dtype="f4"), np.zeros(size, "f4")

    def on_device(x: Any, y: Any) -> None:
        i = device.grid(1)
        if i < len(x):
            y[i] = math.exp(x[i]) * x[i]

    def on_host(x: Any, y: Any) -> None:
        for i in range(len(x)):
            y[i] = math.exp(x[i]) * x[i]

    if cuda:
        x, y, kernel = device.to_device(x), device.to_device(y), device.jit(on_device)[-(-size // 256), 256]
    else:
        kernel = import_module("numba").njit(on_host)
    return lambda: float(kernel(x, y) or y[size - 1])


def pycuda(size: int, cuda: bool) -> Step:
    np = import_module("numpy")
    x = np.linspace(0, 1, size, dtype="f4")
    if not cuda:
        return lambda: float((np.exp(x) * x).sum())
    import_module("pycuda.autoinit")
    arrays, math = import_module("pycuda.gpuarray"), import_module("pycuda.cumath")
    x = arrays.to_gpu(x)
    return lambda: float(arrays.sum(math.exp(x) * x).get())


def xgboost(rows: int, cuda: bool) -> Step:
    np, library = import_module("numpy"), import_module("xgboost")
    x = np.random.default_rng(1).standard_normal((rows, 20))
    data = library.DMatrix(x, np.sin(x[:, 0]) * x[:, 1] + x[:, 2] ** 2)
    return lambda: float(library.train({"device": "cuda" if cuda else "cpu"}, data, 10).predict(data).mean())


def pytorch(width: int, cuda: bool) -> Step:
    """A training step of a transformer layer, on 8 sequences that are a quarter as long as it is wide."""
    torch, device = import_module("torch"), "cuda" if cuda else "cpu"
    torch.manual_seed(1)
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True).to(device)
    x, optimizer = torch.randn(8, width // 4, width).to(device), torch.optim.SGD(layer.parameters(), 0.01)

    def step() -> float:
        optimizer.zero_grad()
        loss = (layer(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def openmm(nanometres: float, cuda: bool) -> Step:
    """Five steps of a box of water with PME. The peer is the OpenCL platform."""
    library, app = import_module("openmm"), import_module("openmm.app")
    field, box = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
    box.addSolvent(field, boxSize=library.Vec3(nanometres, nanometres, nanometres))
    system = field.createSystem(box.topology, app.PME, 0.9, constraints=app.HBonds)
    integrator = library.VerletIntegrator(0.001)
    context = library.Context(system, integrator, library.Platform.getPlatformByName("CUDA" if cuda else "OpenCL"))
    context.setPositions(box.positions)

    def step() -> float:
        integrator.step(5)
        return float(abs(context.getState(getVelocities=True).getVelocities(asNumpy=True)._value).mean())

    return step


def warp(name: str, method: str, result: str, arguments: dict[str, Any], cuda: bool) -> Step:
    """A frame of an example that Warp ships."""
    library = import_module("warp")
    library.config.log_level = library.LOG_WARNING
    library.ScopedTimer.enabled = False
    library.set_device("cuda:0" if cuda else "cpu")
    example = import_module(f"warp.examples.core.example_{name}").Example(**arguments)
    return lambda: float(getattr(example, method)() or abs(getattr(example, result).numpy()).mean())


def llama(model: str, prompt: int, generated: int, cuda: bool) -> None:
    """Its own benchmark does the timing. A first call is a whole process that gives one token."""
    toolchain = Path(os.environ["SOFTWARP_TOOLCHAIN"])

    def run(program: str, arguments: str) -> str:
        command = [f"{toolchain}/llama-{'cuda' if cuda else 'cpu'}/bin/llama-{program}", *arguments.split()]
        command += ["-m", f"{toolchain}/smollm/{model}.gguf", "-t", str(len(os.sched_getaffinity(0)))]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout

    start = time.perf_counter()
    run("completion", "-ngl 99 -no-cnv -n 1 -c 256 -p Once")
    report("first", time.perf_counter() - start)
    [outcome] = json.loads(run("bench", f"-ngl 99 -o json -r 3 -p {prompt} -n {generated}"))
    if ("CUDA" in outcome["backends"]) != cuda or bool(outcome["gpu_info"]) != cuda:
        sys.exit("llama.cpp did not use the device that was meant")
    report("steady", min(outcome["samples_ns"]) / 1e9)


def measure(module: str, prepare: Callable[[bool], Step], cuda: bool) -> None:
    start = time.perf_counter()
    import_module(module)
    imported = time.perf_counter()
    step = prepare(cuda)
    report("result", step())
    report("import", imported - start)
    report("first", time.perf_counter() - imported)
    times: list[float] = []
    while len(times) < 3 or sum(times) < STEADY_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    report("steady", min(times))


def rows() -> dict[str, Callable[[bool], None]]:
    """A name starts with its client's."""
    found: dict[str, Callable[[bool], None]] = {}
    for model in "F16", "Q8_0", "Q4_K_M":
        found[f"llama_{model}_prompt_128"] = partial(llama, model, 128, 0)
        found[f"llama_{model}_generate_16"] = partial(llama, model, 0, 16)
    sized: list[tuple[Callable[[Any, bool], Step], str, list[float]]] = [
        (cupy, "cupy", [1000, 4_000_000]),
        (numba, "numba.cuda", [1000, 4_000_000]),
        (pycuda, "pycuda", [1000, 4_000_000]),
        (xgboost, "xgboost", [1000, 200_000]),
        (pytorch, "torch", [32, 512]),
        (openmm, "openmm.app", [2, 4]),
    ]
    for prepare, module, sizes in sized:
        for size in sizes:
            found[f"{prepare.__name__}_{size}"] = partial(measure, module, partial(prepare, size))
    examples: list[tuple[str, str, str, dict[str, Any]]] = [
        ("raymarch", "render", "pixels", {"height": 256, "width": 512}),
        ("fluid", "step", "rho0", {}),
        ("wave", "step", "sim_grid0", {"stage_path": None}),
        ("sph", "step", "x", {"stage_path": None}),
        ("dem", "step", "x", {"stage_path": None}),
    ]
    for example in examples:
        found[f"warp_{example[0]}"] = partial(measure, "warp", partial(warp, *example))
    return found


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*rows(), sep="\n")
    else:
        rows()[sys.argv[1]](sys.argv[2] == "cuda")

"""Writes the export lists and constants under `src/generated`.

Usage: generate_exports.py INCLUDE_FOLDER...

Between them, the folders hold the headers of the newest cuBLAS and of the CUDA runtime. Run it again after adding a
function under `src/api` or `src/lt`.

Each export puts its arguments in one form: a pointer is joined with its element type, leading dimension and batch
stride, and the batch count and compute type with the handle. So one `gemm` serves every `cublas*gemm*` symbol.
"""

import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "src"
FUNCTION = re.compile(r"(?<!inline )cublasStatus_t (cublas\w+) ?\(([^()]*)\) ?;")
LEGACY_FUNCTION = re.compile(r"(void|int|float|double|cu\w*Complex) (cublas[SDCZI]\w+) ?\(([^()]*)\) ?;")
CONSTANTS = re.compile(
    r"CUBLAS_(STATUS|FILL|DIAG|SIDE|OP|POINTER|COMPUTE)_|CUDA_[RC]_(8I|32I|16B?F|32F|64F)"
    r"|CUBLASLT_(MATRIX_LAYOUT|MATRIX_TRANSFORM|MATMUL_DESC|MATMUL_PREF|EPILOGUE|ORDER|BATCH_MODE|ALGO_CAP)_"
)
# These depend on the library's version, and are exported by hand.
BY_HAND = {"cublasGetVersion_v2", "cublasGetProperty", "cublasLtGetProperty"}
BY_VALUE = {
    "void": "()",
    "char": "u8",
    "int": "i32",
    "float": "f32",
    "double": "f64",
    "cuComplex": "legacy::Complex<f32>",
    "cuDoubleComplex": "legacy::Complex<f64>",
}
UNDECLARED = "cublasStatus_t cublasSetEnvironmentMode(cublasHandle_t handle);"
TYPE_PREFIX = re.compile(
    r"^(?!Set|Destroy|(Scal|Swap|Copy|Dotc?)Ex|Create)"
    r"(I[sdcz]?(?=am)|(Sc|Dz)(?=nrm2|asum)|(Cs|Zd)(?=scal|rot)|[HT]S[HST]|[SDCZH])"
)
ELEMENT_TYPES = {
    "__half": "F16",
    "__nv_bfloat16": "BF16",
    "float": "F32",
    "double": "F64",
    "cuComplex": "C32",
    "cuDoubleComplex": "C64",
    "int": "I32",
    "int64_t": "I64",
}


def routine(symbol: str) -> str:
    """The function that serves a symbol: `gemm` for `cublasSgemmBatched_64`."""
    name = re.sub(r"^cublas(Lt|Xt(?=[SDCZ][a-z2]+$)(?!Create))?|_v2|_64|_internal|3m|ForStream", "", symbol)
    if not symbol.startswith("cublasLt"):
        name = re.sub(r"(Strided)?Batched|Ex$", "", TYPE_PREFIX.sub("", name))
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def is_pointer(parameter: str) -> bool:
    return bool(re.search(r"[*\[]|Desc_t|Layout_t|Preference_t", parameter))


def rust_type(parameter: str) -> str:
    if is_pointer(parameter) or re.search(r"Handle_t|Stream_t|Callback|size_t|uint64_t", parameter):
        return "u64"
    if re.search(r"int64_t|long long", parameter):
        return "i64"
    return {"int": "i32", "float": "f32"}.get(parameter.split()[0], "u32")


def arguments(symbol: str, parameters: list[str]) -> list[str]:
    """What the routine is called with. In cuBLAS proper, a run of sizes or of enumerators becomes an array."""
    joins = not symbol.startswith("cublasLt")
    runs: list[tuple[str, list[str]]] = []
    for index, parameter in enumerate(parameters):
        value, words, kind = f"a{index}", re.findall(r"\w+", parameter), rust_type(parameter).replace("i32", "i64")
        number, name = f"{value}.into()" if rust_type(parameter) == "i32" else value, words[-1]
        if is_pointer(parameter):
            element = f"Some({ELEMENT_TYPES[words[0]]})" if words[0] in ELEMENT_TYPES else "None"
            listed = ".listed()" if "*" in parameter and "[" in parameter else ""
            runs.append(("pointer", [f"Arg::at({value}, {element}){listed}"]))
        elif not joins:
            runs.append((kind, [number]))
        elif words[0].endswith("Handle_t") and routine(symbol) != "destroy":
            runs.append(("call", [f'Call::new("{symbol}", {value})?']))
        elif re.fullmatch(r"batch(Count|Size)", name):
            runs[0][1][0] += f".batches({number})?"
        elif re.fullmatch(r"(execution|compute)[Tt]ype", name):
            runs[0][1][0] += f".computing_in({value})"
        elif words[0].startswith("cudaDataType"):
            for _, pointer in runs[-2 if name in ("abType", "csType") else -1 :]:
                pointer[0] += f".of({value})?"
        elif re.match(r"ld|inc|stride", name):
            runs[-1][1][0] += f".{'stride' if name.startswith('stride') else 'step'}({number})"
        elif runs and runs[-1][0] == kind:
            runs[-1][1].append(number)
        elif name != "algo":
            runs.append((kind, [number]))
    return [values[0] if len(values) == 1 else f"[{', '.join(values)}]" for _, values in runs]


def export(symbol: str, parameters: list[str], implemented: set[str]) -> str:
    if symbol.startswith("cublasXt"):
        parameters = [parameter.replace("size_t", "int64_t") for parameter in parameters]
    signature = ", ".join(f"a{index}: {rust_type(parameter)}" for index, parameter in enumerate(parameters))
    name = routine(symbol)
    parameters = parameters[:-1] if symbol.endswith("ForStream") else parameters
    body = f"api::{name}({', '.join(arguments(symbol, parameters))})" if name in implemented else "Missing"
    return f"    {symbol}({signature}) = {body};"


def legacy_export(returned: str, symbol: str, parameters: list[str], newer: list[str]) -> str:
    """A function of `cublas.h` calls its `_v2` twin, whose parameters are `newer`."""
    signature, values = [], ["handle"]
    for index, (old, new) in enumerate(zip(parameters, newer[1:], strict=False)):
        signature.append(f"a{index}: {'u64' if is_pointer(old) else BY_VALUE[old.split()[0]]}")
        if old.startswith("char "):
            values.append(f"legacy::mode(legacy::{re.findall('[A-Z][a-z]+', new)[0].upper()}, a{index})")
        else:
            values.append(f"&raw mut a{index} as u64" if is_pointer(new) and not is_pointer(old) else f"a{index}")
    if returned != "void":
        values.append("&raw mut result as u64")
    elif len(values) < len(newer):
        # The old `trmm` works in place.
        values += values[-2:]
    call = f"{symbol}_v2({', '.join(values)})"
    return f"    {symbol}({', '.join(signature)}) -> {BY_VALUE[returned]} = |handle, result| {call};"


def split(parameters: str) -> list[str]:
    return [part.strip() for part in parameters.replace("const ", "").split(",") if part.strip() not in ("", "void")]


def constants(text: str) -> dict[str, int]:
    values: dict[str, int] = {}
    for body in re.findall(r"enum \w* ?\{([^{}]*)\}", text):
        following = 0
        for name, _, expression in (item.strip().partition("=") for item in body.split(",")):
            if CONSTANTS.match(name):
                value = 0 if expression else following
                for part in re.findall(r"\w+", expression):
                    value |= values[part] if part in values else int(part, 0)
                values[name.strip()], following = value, value + 1
    return values


def write(name: str, lines: list[str]) -> None:
    heading = "// Generated by cublas-shim/generate_exports.py. Do not edit."
    (SOURCE / "generated" / name).write_text("\n".join([heading, *lines, ""]))


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    command = ["c++", "-E", "-P", "-x", "c++", *(f"-I{folder}" for folder in sys.argv[1:]), "-"]
    text, legacy = (
        re.sub(r"\s+", " ", subprocess.check_output(command, input=source, text=True))
        for source in ("#include <cublasLt.h>\n#include <cublasXt.h>\n", "#include <cublas.h>\n")
    )
    declared = {symbol: split(listed) for symbol, listed in FUNCTION.findall(text + UNDECLARED)}
    for folder, output in [("api", "blas_exports.rs"), ("lt", "lt_exports.rs")]:
        code = "".join(path.read_text() for path in (SOURCE / folder).glob("*.rs"))
        # Macros define many of the functions, so every word outside a comment counts.
        implemented = set(re.findall(r"\w+", re.sub(r"//.*", "", code)))
        symbols = sorted(name for name in declared.keys() - BY_HAND if name.startswith("cublasLt") == (folder == "lt"))
        lines = [export(symbol, declared[symbol], implemented) for symbol in symbols]
        write(output, ["cublas_shim::exports! {", *lines, "}"])
    old = LEGACY_FUNCTION.findall(legacy)
    lines = [legacy_export(returned, name, split(listed), declared[f"{name}_v2"]) for returned, name, listed in old]
    write("legacy_exports.rs", ["cublas_shim::legacy_exports! {", *lines, "}"])
    write("constants.rs", [f"pub const {name}: u32 = {value};" for name, value in constants(text).items()])


if __name__ == "__main__":
    main()

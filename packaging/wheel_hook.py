"""Fills the wheel from the build in `$SOFTWARP_DIST`, or else from a new one.

Only `softwarp` goes on the PATH. The rest goes under `lib/softwarp`, where neither a shell nor the loader looks.
"""

import os
import platform
import re
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

# It exists only where the wheel is built.
BuildHookInterface: Any = import_module("hatchling.builders.hooks.plugin.interface").BuildHookInterface


def glibc_needed(files: list[Path]) -> int:
    """The minor number of the oldest glibc 2 that they all run on."""
    headers = subprocess.check_output(["objdump", "--private-headers", *files], text=True, errors="replace")
    return max(int(minor) for minor in re.findall(r"\bGLIBC_2\.(\d+)", headers))


def write_alias(link: Path, alias: Path) -> None:
    """A wheel holds no links, and a copy would be a second driver. So an empty library loads the real one."""
    options = ["-shared", "-nostdlib", "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN"]
    subprocess.check_call(["cc", *options, link.resolve(), "-o", alias])


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, _version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if "SOFTWARP_DIST" not in os.environ:
            subprocess.check_call([root / "scripts/build"])
        dist = root / os.environ.get("SOFTWARP_DIST", "dist")
        self.aliases = tempfile.TemporaryDirectory()
        files = sorted(dist.glob("*/*"))
        for file in files:
            source = Path(self.aliases.name, file.name) if file.is_symlink() else file
            if file.is_symlink():
                write_alias(file, source)
            if file.name == "softwarp":
                build_data["shared_scripts"][str(file)] = file.name
            else:
                build_data["shared_data"][str(source)] = f"lib/softwarp/{file.relative_to(dist)}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_{glibc_needed(files)}_{platform.machine()}"

"""A build backend that asks for a package when it runs, and reports what it could reach."""

import os
import subprocess
import zipfile
from pathlib import Path


def get_requires_for_build_editable(config_settings: object = None) -> "list[str]":
    return Path("wishes").read_text().split()


def build_editable(directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    described = subprocess.run(["git", "describe", "--tags"], capture_output=True, text=True, check=False)
    version = described.stdout.strip() or "0"
    outside = Path(Path("outside").read_text())
    facts = [Path("native.c").read_text().strip(), __import__("latecomer").WHO, outside.exists(), os.environ.get("SECRET")]
    Path("generated.py").write_text(f"print(*{facts!r})\n")
    info = f"app-{version}.dist-info/"
    name = f"app-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(directory, name), "w") as wheel:
        wheel.writestr("app.pth", str(Path.cwd()))
        wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: app\nVersion: {version}\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "RECORD", "")
    return name

"""Tiny packages for pip to install."""

import hashlib
import zipfile

BACKEND = """
import os, sys, zipfile
def metadata():
    return "Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n{needs}"
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    {on_metadata}
    os.mkdir(info := os.path.join(folder, "{stem}.dist-info"))
    open(os.path.join(info, "METADATA"), "w").write(metadata())
    return "{stem}.dist-info"
def build_wheel(folder, config_settings=None, metadata_directory=None):
    {on_build}
    with zipfile.ZipFile(os.path.join(folder, name := "{stem}-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("{stem}.dist-info/METADATA", metadata())
        wheel.writestr("{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("{stem}.dist-info/RECORD", "")
    return name
"""


def write_wheel(folder, name, version, *needs):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = "".join(f"Requires-Dist: {need}\n" for need in needs)
    metadata += "Provides-Extra: gpu\n" if "extra ==" in metadata else ""
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def hash_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_source(folder, name, *needs, on_metadata="pass", on_build="pass", requires=()):
    """A project with a build back end of its own, which runs the given statements."""
    folder.mkdir()
    build_system = f'requires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (folder / "pyproject.toml").write_text(f"[build-system]\n{build_system}")
    lines = "".join(f"Requires-Dist: {need}\\n" for need in needs)
    fields = {"name": name, "stem": f"{name}-1.0", "needs": lines, "on_metadata": on_metadata, "on_build": on_build}
    (folder / "backend.py").write_text(BACKEND.format(**fields))

"""Reading conda's environment.yml, for an environment that pip fills."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from any3d.errors import CommandError
from any3d.installer import packages
from any3d.installer.requirement_files import Line, Package, Remark, read_lines, read_package, read_text

# The same name on PyPI can belong to a stranger, so only those that are known to be the same package are taken.
_SAME_ON_PYPI = """
    accelerate addict aiohttp black click configargparse cython datasets diffusers easydict einops flake8 ftfy fvcore
    gdown gradio h5py huggingface-hub hydra-core imageio imageio-ffmpeg iopath ipykernel ipython ipywidgets jinja2
    joblib jupyter jupyterlab kornia lpips matplotlib natsort networkx ninja notebook numba numpy omegaconf open3d
    packaging pandas peft pillow plotly plyfile protobuf psutil pybind11 pytest pytorch-lightning pyyaml regex requests
    rich safetensors scikit-image scikit-learn scipy seaborn setuptools shapely six sympy tensorboard tensorboardx
    termcolor timm torchmetrics tqdm transformers trimesh typing-extensions wandb wheel yacs yapf
""".split()  # noqa: SIM905
_RENAMED = {
    "pytorch": "torch",
    "pytorch-gpu": "torch",
    "pytorch-cpu": "torch",
    "pyg": "torch-geometric",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "matplotlib-base": "matplotlib",
}
_GIVEN = re.compile(r"python|pip|cpuonly|cudnn|nccl|(pytorch-)?cuda.*")


def read_environment(path: Path) -> Iterator[Line]:
    try:
        document = yaml.safe_load(read_text(str(path)))
    except yaml.YAMLError as error:
        raise CommandError(f"{path}: {' '.join(str(error).split())}") from None
    left = []
    for entry in document["dependencies"]:
        if isinstance(entry, dict):
            for line in read_lines(str(path), "\n".join(map(str, entry["pip"] or []))):
                yield from _beside(path, line)
            continue
        name, version = re.fullmatch(r"(?:.*::)?([\w.-]+)\s*(.*)", str(entry)).groups()  # type: ignore[union-attr]
        name = _RENAMED.get(name.lower(), name.lower().replace("_", "-"))
        is_known = name in (*_SAME_ON_PYPI, *_RENAMED.values()) or packages.library_named((name,))
        if _GIVEN.fullmatch(name):
            continue
        if is_known or packages.judge((name,), ""):
            yield from read_package(str(path), name + _pip_range(version))
        else:
            left.append(name)
    if left:
        yield Remark(str(path), ", ".join(left), "not known to be on PyPI; if the program misses one, use conda")


def _pip_range(version: str) -> str:
    """In conda, `=1.2` and a bare `1.2` mean any 1.2.x, and a second `=` starts the name of a build."""
    if exact := re.fullmatch(r"(={0,2})(\d[\w.]*?)\.?\*?(?:[= ]\S+)?", version):
        return f"=={exact[2]}" + ("" if exact[1] == "==" or not exact[2].replace(".", "").isdigit() else ".*")
    return "" if "|" in version or version in ("*", "=*") else version


def _beside(path: Path, line: Line) -> Iterator[Line]:
    """conda starts pip in the file's folder, so that is where a relative path begins."""
    is_relative = isinstance(line, Package) and re.match(r"\.|[\w.-]+[/\\]", line.version)
    if isinstance(line, Package) and is_relative and path.parent != Path():
        head, _, tail = line.text.rpartition(line.version)
        yield from read_package(line.origin, f"{head}{(path.parent / line.version).as_posix()}{tail}")
    else:
        yield line

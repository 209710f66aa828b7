"""Requirements that are a folder or a repository, and so have to be built."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from any3d.installer.packages import Kind, Verdict

_GITHUB = re.compile(r"git\+(https://github\.com/[\w.-]+/[\w.-]+?)(?:\.git)?/?(?:@([^#\s]+))?(?=[#\s]|$)")
BUILD_IT = "'any3d port' and 'pip install --no-build-isolation' may build it"
CUDA_FOLDER = Verdict(Kind.BLOCKS, f"it builds a CUDA extension; {BUILD_IT}")


def builds_cuda(folder: Path) -> bool:
    """Whether the setup.py in this folder declares a CUDA extension of PyTorch."""
    try:
        return b"CUDAExtension(" in (folder / "setup.py").read_bytes()
    except (OSError, ValueError):
        return False


def judge_folder(location: str) -> Verdict | None:
    """`location` is a path, perhaps with extras. Anything else gives None."""
    path = re.sub(r"\[[^]]*\]$", "", location)
    folder = Path(url2pathname(urlsplit(path).path) if path.startswith("file:") else path)
    return CUDA_FOLDER if re.search(r"^\.|[/\\]", location) and builds_cuda(folder) else None


def without_git(text: str) -> str:
    """Where there is no git, as on most Windows machines, a repository on GitHub becomes its archive."""
    if shutil.which("git") or text.startswith("-"):  # an editable install needs a real clone
        return text
    return _GITHUB.sub(lambda match: f"{match[1]}/archive/{match[2] or 'HEAD'}.zip", text)

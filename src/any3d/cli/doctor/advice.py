"""What the doctor tells a user to do about the machine, in the words of its system. PyTorch is not imported."""

import os

from any3d.installer import pytorch
from any3d.runtime import host
from any3d.runtime.torch_build import TorchBuild

_REPORT = "please report it with the output of 'any3d doctor --json'."
_CPU_ALONE = "To check the CPU alone, pass --device cpu."
_HIDING = "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def for_hang() -> str:
    log = "the kernel log (dmesg)" if host.system_name() == "Linux" else "the System log of Windows' Event Viewer"
    return f"On a slow machine, try a longer --timeout. If it hangs again, {log} may show a GPU reset; {_REPORT}"


def for_crash() -> str:
    text = "Check that PyTorch's build supports this GPU"
    if "HSA_OVERRIDE_GFX_VERSION" in os.environ:
        text += ", and that HSA_OVERRIDE_GFX_VERSION names its own generation"
    if len(amd := [gpu.name for gpu in host.gpus() if gpu.vendor == "AMD"]) > 1:
        choose = host.how_to_set("HIP_VISIBLE_DEVICES", "1")
        text += f". This machine has {' and '.join(amd)}, and an integrated GPU may be in first place: try {choose}"
    return f"{text}. If it still crashes, {_REPORT}"


def for_missing_pytorch() -> str:
    return _get_pytorch(next(iter(host.gpus()), None))


def for_unseen_gpu(build: TorchBuild) -> tuple[str, str] | None:
    """What is wrong and what to do, where PyTorch sees no GPU. None if neither it nor the machine is made for one."""
    gpus, built_for = host.gpus(), "AMD" if build.hip else "NVIDIA" if build.cuda else None
    if not gpus and not built_for:
        return None
    own = [gpu for gpu in gpus if built_for and gpu.vendor in (built_for, "")]
    if gpus and not own:
        # Where there are both, the AMD one is usually part of the processor.
        remedy = _get_pytorch(max(gpus, key=lambda gpu: gpu.vendor == "NVIDIA"))
    elif hiding := [name for name in _HIDING if name in os.environ]:
        remedy = f"Check {' and '.join(hiding)}, which may hide it."
    elif not any(gpu.has_driver for gpu in own):
        remedy = _get_driver(built_for)
    else:
        remedy = _mend_driver(built_for)
    if gpus:
        names = " and ".join(gpu.name for gpu in gpus)
        return f"this machine has a GPU that PyTorch does not see: {names}", f"{remedy} {_CPU_ALONE}"
    return f"this PyTorch is built for {built_for} GPUs, and sees none", f"{remedy} {_CPU_ALONE}"


def _get_pytorch(gpu: host.Gpu | None) -> str:
    if gpu is None:
        return f"Install PyTorch: {pytorch.PYTORCH_PAGE}"
    cuda = f"a CUDA build of PyTorch that the driver supports: {pytorch.PYTORCH_PAGE}"
    if host.system_name() == "Linux":
        pip = [*host.python_command(), "-m", "pip", "install", "--force-reinstall", "torch", "torchvision"]
        rocm = f"a ROCm build of PyTorch: {host.shell_command([*pip, '--index-url', pytorch.ROCM_INDEX])}"
    else:
        rocm = f"a ROCm build of PyTorch, from AMD's page for {host.system_name()} under {pytorch.RADEON_PAGE}"
    text = {"AMD": rocm, "NVIDIA": cuda}.get(gpu.vendor, f"{rocm} if it is a Radeon, or else {cuda}")
    return f"Install {text} ." + ("" if gpu.has_driver else f" {_get_driver(gpu.vendor)}")


def _get_driver(vendor: str | None) -> str:
    if host.system_name() != "Linux":
        return f"Install {vendor}'s current driver for Windows, which includes the part for computing."
    if vendor == "NVIDIA":
        return "Install NVIDIA's driver, or in a container pass --gpus all."
    return (
        "There is no /dev/kfd. Load the amdgpu driver, or in a container pass --device /dev/kfd --device /dev/dri. "
        "WSL needs /dev/dxg instead, which comes with WSL 2 and AMD's driver for Windows."
    )


def _mend_driver(vendor: str | None) -> str:
    if vendor == "NVIDIA":
        return "Update NVIDIA's driver, or install a CUDA build of PyTorch that it supports."
    if not host.may_open_amd_driver():
        return "Add your user to the 'render' and 'video' groups, which own /dev/kfd, and log in again."
    if host.system_name() == "WSL":
        detect = host.how_to_set("HSA_ENABLE_DXG_DETECTION", "1")
        return f"WSL needs ROCm's librocdxg, and before ROCm 7.13 also {detect}. See {pytorch.RADEON_PAGE} ."
    return f"Update AMD's driver, and check that this ROCm version supports the card: {pytorch.RADEON_PAGE} ."

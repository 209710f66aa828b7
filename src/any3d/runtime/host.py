"""Everything that depends on the operating system. It needs only the standard library."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

IS_WINDOWS = sys.platform == "win32"
IS_LINUX = sys.platform == "linux"

HAS_WAVE_SCHEDULER = IS_LINUX
"""Whether the CPU can run kernels as real waves, which the checking mode and kernels with barriers need."""


# Starting programs, and telling users how to


def python_command() -> list[str]:
    """The command that starts this Python again, with the options that decide which packages it sees."""
    return [sys.executable, *(["-s"] if sys.flags.no_user_site else [])]


def shell_command(words: Sequence[str]) -> str:
    """A command as a user of this system types it."""
    return subprocess.list2cmdline(words) if IS_WINDOWS else shlex.join(words)


def how_to_set(name: str, value: str) -> str:
    """What a user types to set an environment variable, as part of a sentence."""
    if IS_WINDOWS:
        return f"""set "{name}={value}" (in PowerShell, $env:{name}='{value}')"""
    return f"export {name}={shlex.quote(value)}"


def describe_exit(status: int) -> str:
    """Why a process ended, from its return code."""
    import signal

    if status < 0 and not IS_WINDOWS:
        return signal.strsignal(-status) or f"signal {-status}"
    known = {0xC0000005: "access violation", 0xC00000FD: "stack overflow", 0xC0000409: "aborted"}
    code = status & 0xFFFFFFFF
    return f"{known[code]}, 0x{code:X}" if code in known else f"exit status {status}"


# The GPUs that the system has, whatever PyTorch sees

ROOT = Path("/")
"""Where Linux's device files are looked for."""
_DISPLAY_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
_WINDOWS_DRIVERS = {"AMD": "amdhip64*.dll", "NVIDIA": "nvcuda.dll"}


class Gpu(NamedTuple):
    vendor: str
    """AMD or NVIDIA. It is empty where WSL passes a GPU through and Windows does not say whose it is."""
    name: str
    has_driver: bool
    """Whether the driver for computing is there, and not only one for the display."""


def system_name() -> str:
    """Windows, WSL, Linux, or Python's name for any other system."""
    if IS_LINUX:
        return "WSL" if (ROOT / "dev/dxg").exists() else "Linux"
    return "Windows" if IS_WINDOWS else sys.platform


def gpus() -> list[Gpu]:
    """The GPUs from AMD and NVIDIA."""
    find = {"Linux": _linux_gpus, "WSL": _wsl_gpus, "Windows": _windows_gpus}.get(system_name())
    return list(find()) if find else []


def may_open_amd_driver() -> bool:
    """Linux gives the driver's device file to certain groups only."""
    return system_name() != "Linux" or os.access(ROOT / "dev/kfd", os.R_OK | os.W_OK)


def _linux_gpus() -> Iterator[Gpu]:
    """A container sees the PCI devices of its machine even when it was given none, so a driver's file must exist."""
    if (ROOT / "dev/kfd").exists():
        nodes = sorted(ROOT.glob("sys/class/kfd/kfd/topology/nodes/*/properties"))
        versions = [int(version) for version in _find_in(nodes, r"gfx_target_version ([1-9]\d*)")]
        archs = [f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" for version in versions]
        yield from (Gpu("AMD", f"AMD {arch}", True) for arch in archs or ["GPU"])
    if (ROOT / "dev/nvidiactl").exists():
        models = _find_in(sorted(ROOT.glob("proc/driver/nvidia/gpus/*/information")), r"Model:\s*(.+)")
        yield from (Gpu("NVIDIA", model, True) for model in models or ["NVIDIA GPU"])


def _find_in(paths: list[Path], pattern: str) -> list[str]:
    found = []
    for path in paths:
        try:
            found += re.findall(pattern, path.read_text(errors="replace"))
        except OSError:  # a container may list a device that it is not allowed to read
            continue
    return found


def _wsl_gpus() -> Iterator[Gpu]:
    """WSL has one device file for any vendor's GPU, so Windows is asked for the names."""
    query = ["powershell.exe", "-NoProfile", "-Command", "(Get-CimInstance Win32_VideoController).Name"]
    try:
        answer = subprocess.run(query, input=b"", capture_output=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        is_nvidia = (ROOT / "usr/lib/wsl/lib/libcuda.so.1").exists()
        yield Gpu("NVIDIA", "NVIDIA GPU", True) if is_nvidia else Gpu("", "the GPU behind /dev/dxg", True)
        return
    for name in answer.decode(errors="replace").splitlines():
        if vendor := _vendor_of(name):
            yield Gpu(vendor, name.strip(), True)


def _windows_gpus() -> Iterator[Gpu]:
    system = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
    names = _display_adapters()
    for vendor, library in _WINDOWS_DRIVERS.items():
        has_driver = any(system.glob(library))
        own = [name for name in names if _vendor_of(name) == vendor]
        yield from (Gpu(vendor, name, has_driver) for name in own or [f"{vendor} GPU"] * has_driver)


def _display_adapters() -> list[str]:
    names = []
    if sys.platform == "win32":
        import contextlib
        import winreg

        for index in range(16):
            place = rf"{_DISPLAY_ADAPTERS}\{index:04}"
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
                names.append(winreg.QueryValueEx(key, "DriverDesc")[0])
    return list(dict.fromkeys(names))


def _vendor_of(name: str) -> str:
    return "AMD" if re.search("AMD|Radeon", name) else "NVIDIA" if "NVIDIA" in name else ""

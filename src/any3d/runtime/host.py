"""Everything that depends on the operating system. It needs only the standard library."""

import contextlib
import ctypes
import functools
import mmap
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

IS_WINDOWS = sys.platform == "win32"
IS_LINUX = sys.platform == "linux"

HAS_WAVE_SCHEDULER = IS_LINUX
"""Whether the CPU can run kernels as real waves, which the checking mode and kernels with barriers need."""
LOCKS_LOADED_LIBRARIES = IS_WINDOWS
"""Whether a library's file can be neither changed nor deleted while a process has it loaded."""

LIBRARY_SUFFIX, PROGRAM_SUFFIX = (".dll", ".exe") if IS_WINDOWS else (".so", "")
CUDA_DRIVER = "nvcuda.dll" if IS_WINDOWS else "libcuda.so.1"
COMMENT = "& rem" if IS_WINDOWS else "#"
"""What starts a remark after a command."""
TEMP_VARIABLE = "TEMP" if IS_WINDOWS else "TMPDIR"
START_METHOD = "fork" if IS_LINUX else "spawn"
"""The quickest safe way for `multiprocessing` to start a worker that uses no GPU."""


def user_cache_folder() -> Path:
    return Path(os.environ.get("LOCALAPPDATA" if IS_WINDOWS else "XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def _system_folder() -> Path:
    return Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")


# Building and loading shared libraries

COMPILER_ADVICE = "install LLVM or MSYS2's g++" if IS_WINDOWS else "from your system, as with 'apt install g++'"
TRITON_ADVICE = "pip install triton-windows" if IS_WINDOWS else "get it from the index that your PyTorch came from"
BARE_DLL_TARGET = (
    "--target=x86_64-pc-windows-msvc",
    *("-fno-ms-compatibility", "-fno-delayed-template-parsing"),  # read C++ as on every other system
    "-fms-compatibility-version=19.20",  # for later ones, each thread-local variable calls into the C runtime
)


def shared_library_options() -> list[str]:
    """For GCC and Clang. Python does not search PATH for what a DLL needs, so MinGW's runtime is linked in."""
    return ["-shared", "-static"] if IS_WINDOWS else ["-shared", "-fPIC", "-fvisibility=hidden"]


def bare_dll_options() -> list[str]:
    """For lld-link. In its MinGW mode it links against Windows' own DLLs, and needs no import libraries."""
    libraries = [str(_system_folder() / name) for name in ("ucrtbase.dll", "ntdll.dll")]
    return ["-lldmingw", "-dll", "-noentry", "-nodefaultlib", "-alternatename:hypotf=_hypotf", *libraries]


def loaded_libraries() -> list[Path]:
    """The files that are mapped into this process."""
    if sys.platform == "win32":
        return _windows_modules()
    try:
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    except OSError:
        return []
    return [Path(name) for name in dict.fromkeys(re.findall(r" (/.*)$", maps, re.MULTILINE))]


def _windows_modules() -> list[Path]:
    kernel32 = ctypes.CDLL("kernel32")
    this_process = ctypes.c_void_p(-1)
    handles, used = (ctypes.c_void_p * 8192)(), ctypes.c_uint32()
    if not kernel32.K32EnumProcessModules(this_process, handles, ctypes.sizeof(handles), ctypes.pointer(used)):
        return []
    name = ctypes.create_unicode_buffer(32768)
    return [
        Path(name.value)
        for handle in handles[: used.value // ctypes.sizeof(ctypes.c_void_p)]
        if kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))
    ]


# Memory

_MADV_HUGEPAGE = 14


def ask_for_huge_pages(address: int, size: int) -> None:
    """It is only advice, which NumPy gives too, and which Linux may ignore."""
    if IS_LINUX:
        start = -(-address // mmap.PAGESIZE) * mmap.PAGESIZE
        _c_library().madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), _MADV_HUGEPAGE)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def total_memory() -> int:
    """In bytes."""
    if not IS_WINDOWS:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, and in the second word the total
    ctypes.CDLL("kernel32").GlobalMemoryStatusEx(status)
    return status[1]


# Starting programs, and telling users how to


def python_command() -> list[str]:
    """The command that starts this Python again, with the options that decide which packages it sees."""
    return [sys.executable, *(["-s"] if sys.flags.no_user_site else [])]


def become(command: list[str]) -> int:
    """Run `command` in place of this process. Windows cannot, so there this waits and returns its exit code."""
    if not IS_WINDOWS:
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl-C to the child too, which decides
    return subprocess.call(command)


def split_command(text: str) -> list[str]:
    """On Windows a backslash is part of a path, and escapes nothing."""
    return shlex.split(text.replace("\\", "\\\\") if IS_WINDOWS else text)


def shell_command(words: Sequence[str]) -> str:
    """A command as a user of this system types it."""
    return subprocess.list2cmdline(words) if IS_WINDOWS else shlex.join(words)


def how_to_set(name: str, value: str) -> str:
    """What a user types to set an environment variable, as part of a sentence."""
    if IS_WINDOWS:
        return f"""set "{name}={value}" (in PowerShell, $env:{name}='{value}')"""
    return f"export {name}={shlex.quote(value)}"


def with_variable(name: str, value: str, command: str) -> str:
    """What a user types to run `command` with an environment variable set. On Windows that is for cmd."""
    return f'set "{name}={value}" && {command}' if IS_WINDOWS else f"{name}={shlex.quote(value)} {command}"


def describe_exit(status: int) -> str:
    """Why a process ended, from its return code."""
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
    names = _display_adapters()
    for vendor, library in _WINDOWS_DRIVERS.items():
        has_driver = any(_system_folder().glob(library))
        own = [name for name in names if _vendor_of(name) == vendor]
        yield from (Gpu(vendor, name, has_driver) for name in own or [f"{vendor} GPU"] * has_driver)


def _display_adapters() -> list[str]:
    names: list[str] = []
    if sys.platform == "win32":
        import winreg

        for index in range(16):
            place = rf"{_DISPLAY_ADAPTERS}\{index:04}"
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
                names.append(winreg.QueryValueEx(key, "DriverDesc")[0])
    return list(dict.fromkeys(names))


def _vendor_of(name: str) -> str:
    return "AMD" if re.search("AMD|Radeon", name) else "NVIDIA" if "NVIDIA" in name else ""

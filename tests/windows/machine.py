"""A Windows machine under Wine, whose user has a name from outside ASCII and outside its code page."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
import xmlrpc.server
import zipfile
from pathlib import Path

from amd.toolchains import ROOT

WINE = ROOT / "wine"
USER = "Zoë王"


class Machine:
    def __init__(self, folder):
        self.prefix = folder / "prefix"
        self.home = self.prefix / "drive_c/users" / USER
        self.run("wineboot", "-i", cwd=folder)
        self.python = self.home / "env/Scripts/python.exe"
        self.run(WINE / "cpython/python.exe", "-m", "venv", "--without-pip", "env")
        # What a user's pip would have put there. Unpacking it here is many times quicker than under Wine.
        self.packages = self.home / "env/Lib/site-packages"
        for wheel in (WINE / "wheels").glob("*.whl"):
            if not wheel.name.startswith(("hatchling", "six")):
                zipfile.ZipFile(wheel).extractall(self.packages)

    def windows_path(self, path):
        drive = self.prefix / "drive_c"
        text = f"C:/{path.relative_to(drive)}" if path.is_relative_to(drive) else f"Z:{path}"
        return text.replace("/", "\\")

    def run(self, *command, status=0, cwd=None, **variables):
        """What the command printed. That goes to a file, as Wine's services would keep a pipe open."""
        clean = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "ANY3D_", "PIP_"))}
        environment = clean | {
            "USER": USER,
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b",
            "WINEPATH": f"Z:{WINE}/cpython/Library/bin",
            "KMP_AFFINITY": "disabled",  # Intel's OpenMP asks for NUMA nodes, which Wine 10 lacks
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": f"Z:{WINE}/wheels",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        words = [self.windows_path(word) if isinstance(word, Path) else str(word) for word in command]
        with tempfile.TemporaryFile() as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            wine = WINE / "root/usr/lib/wine/wine64"
            run = subprocess.run([wine, *words], cwd=cwd or self.home, env=environment | variables, **streams)
            log.seek(0)
            text = log.read().decode("cp1252", errors="replace").replace("\r\n", "\n")
        assert run.returncode == status, text
        return text

    def shut_down(self):
        server = WINE / "root/usr/lib/wine/wineserver"
        for option in ("--kill", "--wait"):
            subprocess.run([server, option], env=os.environ | {"WINEPREFIX": str(self.prefix)})

    def any3d(self, *arguments, **options):
        return self.run(self.python.with_name("any3d.exe"), *arguments, **options)

    def embedded_python(self):
        """A Python laid out as ComfyUI portable's: a `._pth` file, pip, PyTorch, and no any3d."""
        folder = self.home / "portable/python_embeded"
        shutil.copytree(WINE / "cpython", folder, ignore=shutil.ignore_patterns("site-packages", "Library"))
        shutil.copytree(WINE / "cpython/Library/bin", folder, dirs_exist_ok=True)  # conda keeps some DLLs apart
        ours = shutil.ignore_patterns("any3d", "any3d-*", "zz-any3d*")
        shutil.copytree(self.packages, folder / "Lib/site-packages", ignore=ours, copy_function=os.link)
        (folder / "python311._pth").write_text("Lib\nDLLs\n.\nimport site\n")
        return folder / "python.exe"

    @contextlib.contextmanager
    def mingw(self):
        """A value for CXX. No GCC that runs on Windows is at hand, so a small program calls the cross-compiler."""
        compiler = WINE / "mingw/usr/bin/x86_64-w64-mingw32-g++-posix"

        def build(folder, arguments):
            place = self.prefix / "dosdevices" / (folder[0].lower() + folder[1:].replace("\\", "/"))
            run = subprocess.run([compiler, *arguments], cwd=place, capture_output=True, text=True)
            return run.returncode, ascii(run.stdout + run.stderr)[1:-1].replace("\\n", "\n")

        with xmlrpc.server.SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False) as server:
            server.register_function(build)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            (client := self.home / "gcc.py").write_text(
                "import os, sys, xmlrpc.client\n"
                f"server = xmlrpc.client.ServerProxy('http://127.0.0.1:{server.server_address[1]}')\n"
                "status, log = server.build(os.getcwd(), sys.argv[1:])\n"
                "print(log, file=sys.stderr if status else sys.stdout), sys.exit(status)\n"
            )
            yield f"{self.windows_path(self.python)} -S {self.windows_path(client)}"
            server.shutdown()

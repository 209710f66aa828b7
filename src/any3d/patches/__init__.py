"""What any3d changes in PyTorch itself while it serves: ROCm's defaults, a way round a known fault, and `--cpu`.

Nothing slow is imported before PyTorch is, since this runs at the start of every Python process under `any3d run`.
"""

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

CPU_VARIABLE = "ANY3D_CPU"


def with_patches(spec: ModuleSpec | None) -> ModuleSpec | None:
    """PyTorch's spec, changed so that importing it applies our patches. None where this machine needs none."""
    if spec is None or spec.origin is None:
        return None
    from any3d.patches import tall_products
    from any3d.runtime.torch_build import read_build

    build = read_build(spec.origin)
    if not (build.hip or os.environ.get(CPU_VARIABLE) or tall_products.may_be_needed(build)):
        return None
    spec.loader = _PatchingLoader(spec.name, spec.origin)
    return spec


def patch_loaded_pytorch() -> None:
    """For a PyTorch that came before the finder. It reads the defaults when it first uses the GPU."""
    origin = getattr(sys.modules["torch"], "__file__", None)
    _before_import(origin)
    _after_import(origin)


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _before_import(self.path)
        super().exec_module(module)
        _after_import(self.path)


def _before_import(origin: str | None) -> None:
    from any3d.runtime.torch_build import read_build, rocm_defaults

    os.environ.update(rocm_defaults(read_build(origin), os.environ))


def _after_import(origin: str | None) -> None:
    from any3d.patches import tall_products
    from any3d.runtime.torch_build import read_build

    tall_products.work_round_where_needed(read_build(origin))
    if os.environ.get(CPU_VARIABLE):
        from any3d.patches import on_cpu

        on_cpu.redirect()

"""What is known of the distributions that are tied to CUDA, or to one build of PyTorch."""

import enum
import importlib.metadata
import re
from typing import NamedTuple
from urllib.parse import unquote

from any3d.dropin.libraries import LIBRARIES, Library, chosen_names
from any3d.installer import forks
from any3d.runtime.torch_build import installed_build

COMPANIONS = "torchvision", "torchaudio"
"""They are compiled against PyTorch, so they must come from where it came."""


class Kind(enum.Enum):
    PYTORCH = enum.auto()
    SERVED = enum.auto()
    UNNEEDED = enum.auto()
    BLOCKS = enum.auto()


class Verdict(NamedTuple):
    kind: Kind
    reason: str


class Extension(NamedTuple):
    """A library that needs CUDA, and that any3d does not serve."""

    pattern: str
    """Matches the whole canonical name of its distributions and repositories."""
    modules: str
    """The names under which programs import it, with spaces between them."""
    what: str = "a CUDA extension"
    is_prebuilt: bool = False
    """Whether pip finds wheels of it that work beside any CUDA build of PyTorch."""


BEHIND_OPTIONS = {
    *("diffoctreerast", "torchsparse", "MinkowskiEngine"),
    *("fused_bilagrid", "flash_attn_3", "flash_attn_interface", "tensorrt"),
}
"""Modules that programs need only for an option or a second back end, unless they import them at their start."""

_SPARSE = "sparse convolution, where spconv cannot be chosen instead"
PYG = Extension(
    r"torch-(scatter|cluster|sparse|spline-conv)|pytorch-(scatter|cluster|sparse|spline-conv)|pyg-lib",
    "torch_sparse torch_spline_conv pyg_lib",
)
EXTENSIONS = (
    PYG,
    Extension(r"diffoctreerast", "diffoctreerast", "draws radiance fields"),
    Extension(r"torchsparse", "torchsparse", _SPARSE),
    Extension(r"minkowskiengine", "MinkowskiEngine", _SPARSE),
    Extension(r"fused-bilagrid", "fused_bilagrid"),
    Extension(r"pointops2?", "pointops pointops2"),
    Extension(r"cubvh", "cubvh"),
    Extension(r"udf-ext", "udf_ext"),
    Extension(r"flash-att(n|ention)-[34]", "flash_attn_3 flash_attn_interface"),
    Extension(r"diff-gauss", "diff_gauss", "a fork of the Gaussian rasterizer with another interface"),
    Extension(r"slangtorch", "slangtorch", "compiles shaders with CUDA", is_prebuilt=True),
    Extension(r"cupy(-cuda\d+x?)?", "cupy", "a build for CUDA", is_prebuilt=True),
    Extension(r"tensorrt(-cu\d+.*)?", "tensorrt", "a build for CUDA", is_prebuilt=True),
    Extension(r"faiss-gpu(-cu\d+)?", "faiss", "a build for CUDA", is_prebuilt=True),
    Extension(r"pycuda", "pycuda", is_prebuilt=True),
)

_KEPT = Verdict(Kind.PYTORCH, "the installed PyTorch is kept")
_CUDA_PART = Verdict(Kind.UNNEEDED, "part of CUDA; PyTorch brings what it needs")
# The first pattern that matches a whole canonical name decides.
_VERDICTS = {
    r"torch|(pytorch-)?triton(-rocm|-xpu|-windows)?": _KEPT,
    "|".join(COMPANIONS): Verdict(Kind.PYTORCH, "the version that matches the installed PyTorch is used"),
    r"nvidia-(.*-cu\d+|pyindex|cuda-.*|cu(blas|fft|file|rand|solver|sparse)|nvjitlink|nvtx)": _CUDA_PART,
    r"cuda-(python|bindings|toolkit)": _CUDA_PART,
    r"bitsandbytes|auto-gptq|autoawq": Verdict(Kind.UNNEEDED, "a CUDA build that only quantized models need"),
    r"sageattention|apex": Verdict(Kind.UNNEEDED, "an optional speed-up for CUDA"),
}
_ONNX_RUNTIMES = [f"onnxruntime{build}" for build in ("", "-gpu", "-rocm", "-migraphx", "-directml", "-openvino")]
_PORT = r"(?:(?:amd|rocm)-)?(?:{})(?:-(?:rocm|hip|amd|windows|cu\d+|cuda\d*))?"  # how ports and builds are named
_CUDA_VERSION = re.compile(r"\+\w*cu\d{2,3}", re.IGNORECASE)
_CUDA_SOURCE = re.compile(
    r"(?<![a-z])cu\d{2,3}(?!\d)|//([\w.-]+\.)?(pytorch\.org|pyg\.org|nvidia\.com|nvidia-kaolin[\w.-]*)(/|$)",
    re.IGNORECASE,
)


def installed_version(name: str) -> str | None:
    """Of a distribution that is really there. Those that any3d only answers for have no files."""
    found = importlib.metadata.distributions(name=name)
    return next((each.version for each in found if isinstance(each, importlib.metadata.PathDistribution)), None)


def judge(names: tuple[str, ...], version: str) -> Verdict | None:
    """Why a package is left out, or None if it is to be installed. `version` may be a URL or a path."""
    library = library_named(names)
    if library is not None and library.name not in chosen_names():
        return None
    if difference := forks.unserved_fork(names, version):
        return blocks(difference)
    if library is not None:
        return Verdict(Kind.SERVED, _how_served(library, version))
    if "triton-windows" in names and not any(map(installed_version, ("triton", "triton-windows"))):
        return None  # PyTorch for Windows brings no Triton
    for name in names:
        for pattern, verdict in _VERDICTS.items():
            if re.fullmatch(pattern, name):
                return verdict
    return _judge_replaced(names, version) or _judge_extension(names, version)


def library_named(names: tuple[str, ...]) -> Library | None:
    """The served library of which this is the original, a build or a fork."""
    for library in LIBRARIES.values():
        pattern = _PORT.format("|".join(filter(None, [*library.distributions, library.forks])))
        if any(re.fullmatch(pattern, name) for name in names):
            return library
    return None


def extension_named(names: tuple[str, ...]) -> Extension | None:
    return next((each for name in names for each in EXTENSIONS if re.fullmatch(each.pattern, name)), None)


def replacement(names: tuple[str, ...], version: str) -> str | None:
    """What is installed in place of a package that works everywhere in another form."""
    if "onnxruntime-gpu" in names and not installed_build().cuda:
        return "onnxruntime"
    if "pillow-simd" in names:
        return "pillow"
    # Its wheel on PyPI is pure Python. Its repository, and its wheels elsewhere, are compiled.
    return "nerfacc" if "nerfacc" in names and re.search(r"[/\\+]", version) else None


def blocks(what: str) -> Verdict:
    return Verdict(Kind.BLOCKS, f"{what}; any3d does not replace it")


def _how_served(library: Library, version: str) -> str:
    if library.keeps:
        return f"replaced by the Python layer of {library.name} {library.version}, on any3d's kernels"
    return f"any3d serves {library.name}{forks.setting_for(library, version)}"


def _judge_replaced(names: tuple[str, ...], version: str) -> Verdict | None:
    if any(name in _ONNX_RUNTIMES and not installed_version(name) for name in names):
        for present in filter(installed_version, _ONNX_RUNTIMES):
            return Verdict(Kind.UNNEEDED, f"{present} is installed, and the two would overwrite each other")
    if other := replacement(names, version):
        return Verdict(Kind.UNNEEDED, f"replaced by {other}'s wheel from PyPI, which needs no CUDA and no build")
    return None


def _judge_extension(names: tuple[str, ...], version: str) -> Verdict | None:
    extension, has_cuda = extension_named(names), bool(installed_build().cuda)
    is_cuda_build = _CUDA_VERSION.search(unquote(version)) or any(re.search(r"-cu(da)?\d+x?$", name) for name in names)
    if extension is None:
        return blocks("a build for CUDA") if is_cuda_build and not has_cuda else None
    if extension.is_prebuilt and has_cuda:
        return None
    for present in filter(installed_version, names):
        return Verdict(Kind.UNNEEDED, f"the installed {present} is kept")
    return blocks(extension.what)


def offers_cuda_builds(source: str) -> bool:
    """For an index or a page of links."""
    return bool(_CUDA_SOURCE.search(source))


def offers_pyg_for_this_pytorch(source: str) -> bool:
    """PyG has a page of wheels for each release and build of PyTorch."""
    build = installed_build()
    flavour = "cpu" if not (build.cuda or build.hip) else "cu" + build.cuda.replace(".", "")
    page = re.search(r"/torch-(\d+)\.(\d+)\.\d+\+(\w+)\.html", unquote(source))
    return page is not None and ((int(page[1]), int(page[2])), page[3]) == (build.release, flavour)

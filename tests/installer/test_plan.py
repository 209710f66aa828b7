import platform
import re

import pytest

from any3d.cli import main
from any3d.dropin.libraries import LIBRARIES
from any3d.errors import CommandError
from any3d.installer import packages, pytorch
from any3d.installer import plan as planning
from any3d.installer.packages import Kind
from any3d.installer.plan import LISTS, make_plan
from any3d.installer.requirement_files import python_range, read_requirements
from any3d.installer.sources import without_git
from any3d.runtime import host
from any3d.runtime.torch_build import TorchBuild


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """As in an environment that has PyTorch's CPU build, and nothing else."""
    monkeypatch.setattr(packages, "installed_version", lambda name: None)
    for module in (packages, planning):
        monkeypatch.setattr(module, "installed_build", lambda: TorchBuild("2.13.0+cpu", "", ""))

    def make(text, encoding="utf-8"):
        (tmp_path / "requirements.txt").write_bytes(text.encode(encoding))
        return make_plan(read_requirements(tmp_path / "requirements.txt"))

    return make


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("torch==2.1.0+cu121", Kind.PYTORCH),
        ("Triton>=2 ; python_version >= '3'", Kind.PYTORCH),
        ("https://example.com/cu121/torch-2.1.0%2Bcu121-cp310-cp310-linux_x86_64.whl", Kind.PYTORCH),
        ("spconv_cu120", Kind.SERVED),
        ("flash_attn==2.8.3", Kind.SERVED),
        ("git+https://example.com/NVlabs/nvdiffrast/", Kind.SERVED),
        ("git+ssh://git@example.com/Dao-AILab/flash-attention.git@v2.6", Kind.SERVED),
        ("nvdiffrast@git+https://example.com/a/b.git@729261d", Kind.SERVED),
        ("git+https://example.com/a/mip.git#subdirectory=submodules/diff-gaussian-rasterization/", Kind.SERVED),
        ("-e git+https://example.com/a/b#egg=kaolin", Kind.SERVED),
        ("https://example.com/NVlabs/nvdiffrast/archive/refs/heads/main.zip", Kind.SERVED),
        ("./submodules/simple-knn", Kind.SERVED),
        (r"wheels\diff_gaussian_rasterization-0.0.0-cp310-cp310-win_amd64.whl", Kind.SERVED),
        ("nvidia-cuda-nvcc-cu12==12.1.105", Kind.UNNEEDED),
        ("--extra-index-url https://download.pytorch.org/whl/cu121", Kind.UNNEEDED),
        ("-f https://example.com/torch-2.4.0_cu121.html", Kind.UNNEEDED),
        ("git+https://example.com/NVlabs/tiny-cuda-nn/#subdirectory=bindings/torch", Kind.SERVED),
        ("cupy-cuda12x", Kind.BLOCKS),
        ("torch-scatter==2.1.2+pt24cu121", Kind.SERVED),
        ("torch-sparse==0.6.18+pt24cu121", Kind.BLOCKS),
    ],
)
def test_a_line_that_is_tied_to_cuda_is_dropped(line, kind, plan):
    made = plan(line)
    assert made.requirements == made.options == [] and [verdict.kind for verdict in made.dropped.values()] == [kind]


@pytest.mark.parametrize(
    "line",
    [
        "numpy<2",
        "imageio[ffmpeg] >= 2",
        "torchmetrics",
        "nvidia-ml-py",
        "gsplat==1.5.3",
        "utils3d @ git+https://${TOKEN}@example.com/a/utils3d.git@9a4eb15",
        "-e .[dev]",
        "./odd name $(touch x)/",
        "six==1.0 --hash=sha256:00",
    ],
)
def test_any_other_line_is_kept_as_it_is(line, plan):
    made = plan(f"  {line}  # a comment")
    assert made.requirements == [line] and not made.dropped


def test_what_has_a_pure_python_form_is_replaced_by_it(plan):
    made = plan(
        "git+https://example.com/gsplat.git@v1\npytorch3d @ git+https://example.com/p.git@75e\ntorchvision==0.1"
    )
    assert made.requirements[:2] == ["gsplat==1.5.3", "iopath"]
    assert (made.pytorch3d, made.companions) == ("git+https://example.com/p.git@75e", {"torchvision"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_as_editors_save_it(encoding, ending, plan):
    text = "six\n# café \\\n\nnumpy \\\n  <2\npywin32; sys_platform == 'none'\nxformers \\"
    made = plan(text.replace("\n", ending), encoding)
    assert (made.requirements, list(made.dropped)) == (["six", "numpy   <2"], ["xformers"])


def test_included_files_are_found_beside_the_one_that_includes_them(plan, tmp_path):
    (tmp_path / "a b/wheels").mkdir(parents=True)
    (tmp_path / "a b/more.txt").write_text("-climits.txt\n--pre --find-links=wheels\nsix\nkaolin")
    (tmp_path / "a b/limits.txt").write_text("numpy<2\ntorch==2.1\ngsplat==1.0")
    made = plan('--requirement "a b/more.txt"\n-i https://example.com/simple')
    assert (made.requirements, made.constraints, list(made.dropped)) == (["six"], ["numpy<2"], ["kaolin"])
    assert made.options == ["--pre", f"--find-links '{tmp_path}/a b/wheels'", "--index-url https://example.com/simple"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("six\npip install numpy", r"requirements.txt:2: cannot read 'pip install numpy'"),
        ("numpy=1.26", "cannot read 'numpy=1.26'"),
        ("six; rm -rf x", "cannot read"),
        ("--target /x", "'--target' is not an option"),
        ("-r", "needs a value"),
        ("-r absent.txt", "absent.txt, which does not exist"),
        ("-r requirements.txt", "includes itself"),
        ("-r file:///absent/r.txt", "cannot include a URL that does not answer"),
    ],
)
def test_a_bad_line_is_named(text, message, plan):
    with pytest.raises(CommandError, match=message):
        plan(text)


@pytest.mark.parametrize("name", LISTS)
def test_nothing_blocks_in_our_own_lists(name, capsys):
    assert main(["install", "--dry-run", name]) == 0
    output = capsys.readouterr().out
    assert "imports it: nothing" in output and "served by any3d" in output


@pytest.mark.parametrize("arguments", [[], ["requirements.txt"], ["-r", "absent.txt"]])
def test_a_wrong_call_says_what_to_do(arguments, capsys):
    assert main(["install", *arguments]) == 1
    assert capsys.readouterr().err.startswith("any3d install: ")


@pytest.mark.parametrize(
    ("system", "vendors", "build"),
    [
        ("Linux", ["AMD"], "rocm7.2"),
        ("Linux", ["AMD", "NVIDIA"], None),
        ("Linux", [], "cpu"),
        ("WSL", ["NVIDIA"], None),
    ],
)
def test_the_demo_takes_the_pytorch_for_the_machine(system, vendors, build, monkeypatch):
    monkeypatch.setattr(host, "system_name", lambda: system)
    monkeypatch.setattr(host, "gpus", lambda: [host.Gpu(vendor, "a card", True) for vendor in vendors])
    assert pytorch.choices()[0][1:3] == (pytorch.index_of(f"2.13.0+{build}") if build else [])


def test_the_demo_sends_a_radeon_under_wsl_to_amds_page(monkeypatch, capsys):
    monkeypatch.setattr(host, "system_name", lambda: "WSL")
    monkeypatch.setattr(host, "gpus", lambda: [host.Gpu("AMD", "a card", True)])
    assert pytorch.main() == 1 and pytorch.RADEON_PAGE in capsys.readouterr().out


def test_amds_own_build_is_not_looked_for_on_pytorchs_index():
    assert pytorch.index_of("2.9.1+rocm7.10.0") is None and pytorch.index_of("2.5.1+rocm6.2.4")


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_each_served_library_is_left_out_unless_it_is_skipped(library, plan, monkeypatch):
    lines = [form.format(name) for name in library.distributions for form in ("{}==0.0.1", "{}-rocm", "amd_{}")]
    assert [verdict.kind for verdict in plan("\n".join(lines)).dropped.values()] == [Kind.SERVED] * len(lines)
    monkeypatch.setenv("ANY3D_SKIP", library.name)
    assert plan("\n".join(lines)).requirements == lines


@pytest.mark.parametrize(
    ("source", "kind", "advice"),
    [
        ("graphdeco-inria/diff-gaussian-rasterization", Kind.SERVED, "serves diff_gaussian_rasterization$"),
        ("ashawkey/diff-gaussian-rasterization.git@d986da0", Kind.SERVED, "run the program with ANY3D_DGR=depth"),
        ("someone/diff-gaussian-rasterization", Kind.SERVED, "if the program unpacks four"),
        ("JonathonLuiten/diff-gaussian-rasterization-w-depth.git", Kind.SERVED, "serves diff_gaussian_rasterization$"),
        ("a/diff-gaussian-rasterization-w-pose#egg=diff_gaussian_rasterization", Kind.BLOCKS, "other outputs"),
        ("ingra14m/depth-diff-gaussian-rasterization", Kind.BLOCKS, "other outputs"),
        ("hbb1/diff-surfel-rasterization", Kind.SERVED, "serves diff_surfel_rasterization$"),
        ("JeffreyXiang/nvdiffrec.git@renderutils", Kind.SERVED, "serve"),
    ],
)
def test_forks_of_the_rasterizer_are_told_apart(source, kind, advice, plan):
    (verdict,) = plan(f"git+https://example.com/{source}").dropped.values()
    assert verdict.kind is kind and re.search(advice, verdict.reason)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("triton-windows\npytorch-triton-xpu", ["triton-windows"]),
        ("nerfacc==0.5.2", ["nerfacc==0.5.2"]),
        ("git+https://example.com/a/nerfacc.git@v0.5.2", ["nerfacc"]),
        ("onnxruntime_gpu\npillow-simd", ["onnxruntime", "pillow"]),
        ("rembg[gpu]==2.0", ["rembg[gpu]==2.0", "onnxruntime"]),
        ("torch_scatter\n-f https://data.pyg.org/whl/torch-2.13.0+cpu.html", ["torch_scatter"]),
        ("torch_scatter\n-f https://data.pyg.org/whl/torch-2.1.0+cpu.html\ncupy-cuda12x", []),
    ],
)
def test_what_works_without_cuda_is_kept_or_takes_its_place(text, expected, plan):
    assert plan(text).requirements == expected


def test_beside_a_cuda_build_of_pytorch_prebuilt_cuda_packages_stay(plan, monkeypatch):
    monkeypatch.setattr(packages, "installed_build", lambda: TorchBuild("2.13.0+cu130", "", "13.0"))
    assert plan("cupy-cuda13x\nonnxruntime-gpu\ncubvh").requirements == ["cupy-cuda13x", "onnxruntime-gpu"]


def test_options_are_read_as_pip_reads_them(plan):
    made = plan("--extra-index file:///wheels\n--all-releases :all:\n--prefer\nsix --config-settings a=b")
    assert made.options == ["--extra-index-url file:///wheels", "--all-releases :all:", "--prefer-binary"]


def test_an_include_by_url_is_followed(plan, tmp_path):
    (tmp_path / "more.txt").write_text("-r last.txt\nkaolin")
    (tmp_path / "last.txt").write_text("six")
    made = plan(f"-r {(tmp_path / 'more.txt').as_uri()}")
    assert (made.requirements, list(made.dropped)) == (["six"], ["kaolin"])


def test_a_pin_that_this_python_has_no_wheel_for_is_named(plan):
    assert list(plan("numpy==1.19.5\nsix==1.0").doubts) == ["numpy==1.19.5"] and not plan("numpy==2.3.5").doubts


@pytest.mark.parametrize("name", LISTS)
def test_our_lists_need_no_git_and_state_their_pythons(name):
    assert "git+" not in LISTS[name].read_text() and python_range(LISTS[name]).contains("3.11")
    assert not python_range(LISTS[name]).contains("3.9")


def test_a_list_is_refused_on_a_python_outside_its_range(monkeypatch, capsys):
    monkeypatch.setattr(platform, "python_version", lambda: "3.12.1")
    monkeypatch.setattr(host, "system_name", lambda: "Windows")
    assert main(["install", "instantmesh"]) == 1 and "<3.12" in capsys.readouterr().err


def test_without_git_a_repository_becomes_its_archive(monkeypatch):
    line = "a @ git+https://github.com/b/c.git@1f#subdirectory=d"
    monkeypatch.setenv("PATH", "")
    assert without_git(line) == "a @ https://github.com/b/c/archive/1f.zip#subdirectory=d"
    assert without_git("git+https://github.com/b/c") == "https://github.com/b/c/archive/HEAD.zip"

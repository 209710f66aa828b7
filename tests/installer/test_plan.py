import pytest

from any3d.cli import main
from any3d.errors import CommandError
from any3d.installer import pytorch
from any3d.installer.packages import Kind
from any3d.installer.plan import LISTS, make_plan
from any3d.installer.requirement_files import read_requirements


@pytest.fixture
def plan(tmp_path):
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
        ("git+https://example.com/NVlabs/tiny-cuda-nn/#subdirectory=bindings/torch", Kind.BLOCKS),
        ("cupy-cuda12x", Kind.BLOCKS),
        ("torch-scatter==2.1.2+pt24cu121", Kind.BLOCKS),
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
        ("-r https://example.com/r.txt", "cannot include a URL"),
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
    ("amd", "nvidia", "build"), [(True, False, "rocm7.2"), (True, True, None), (False, False, "cpu")]
)
def test_the_demo_takes_the_pytorch_for_the_machine(amd, nvidia, build, monkeypatch, tmp_path):
    monkeypatch.setattr(pytorch, "AMD_DEVICE", tmp_path / ("" if amd else "absent"))
    monkeypatch.setattr(pytorch, "NVIDIA_DEVICE", tmp_path / ("" if nvidia else "absent"))
    assert pytorch.choices()[0][1:3] == (pytorch.index_of(f"2.13.0+{build}") if build else [])

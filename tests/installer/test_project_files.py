import pytest

from any3d.cli import main
from any3d.errors import CommandError
from any3d.installer import imports, packages
from any3d.installer.plan import make_plan
from any3d.installer.project_files import read_project_file

PYPROJECT = """
[project]
name = "My_Tool"
dependencies = ["plyfile>=1", "gsplat==1.4.0", "utils3d[torch]", "pywin32; sys_platform == 'none'"]
optional-dependencies = { all = ["my-tool[train]"], train = ["wandb"] }
[dependency-groups]
dev = ["ruff", { include-group = "train" }]
[tool.uv.sources]
utils3d = { git = "https://example.com/utils3d.git", tag = "v1" }
"""
UV_LOCK = """
[[package]]
name = "my-tool"
source = { editable = "." }
[[package]]
name = "plyfile"
version = "1.0"
source = { registry = "https://example.com/simple" }
resolution-markers = ["python_version < '3'"]
[[package]]
name = "plyfile"
version = "1.1"
source = { registry = "https://example.com/simple" }
resolution-markers = ["python_version >= '3'"]
[[package]]
name = "torch"
version = "2.1.0"
[[package]]
name = "utils3d"
source = { git = "https://example.com/utils3d.git?tag=v1#9a4e" }
"""
POETRY = """
[tool.poetry.dependencies]
python = "^3.8"
a = "^0.2.3"
b = { version = "~1.4", extras = ["x"] }
c = "*"
d = "1.0"
e = { git = "https://example.com/e.git", rev = "1f" }
f = { version = "1", optional = true }
g = [{ version = "1", python = "<3" }, { version = "2", python = ">=3" }]
"""
PYLOCK = """
[[packages]]
name = "six"
version = "1.0"
wheels = [{ hashes = { sha256 = "aa" } }]
sdist = { hashes = { sha256 = "bb" } }
[[packages]]
name = "colorama"
marker = "sys_platform == 'none'"
[[packages]]
name = "e"
vcs = { type = "git", url = "https://example.com/e.git", commit-id = "1f" }
"""
CONDA = """
name: splatting
channels: [pytorch]
dependencies:
  - cudatoolkit=11.6
  - plyfile
  - python=3.7.13
  - pytorch::pytorch=1.12.1
  - numpy=1.26=py311h
  - scipy>=1.9
  - opencv
  - ffmpeg=4.2
  - pip:
    - submodules/simple-knn
    - submodules/tool
    - -r more.txt
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(packages, "installed_version", lambda name: None)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / next(iter(files))

    return write


def test_a_pyproject_with_its_extras_groups_and_sources(project):
    path, always = project({"pyproject.toml": PYPROJECT}), ["plyfile>=1", "gsplat==1.5.3"]
    always.append("utils3d[torch] @ git+https://example.com/utils3d.git@v1")
    assert make_plan(read_project_file(path)).requirements == always
    assert make_plan(read_project_file(path, ["all", "dev"])).requirements == [*always, "ruff", "wandb"]


def test_a_projects_lock_chooses_the_releases(project):
    plan = make_plan(read_project_file(project({"uv.lock": UV_LOCK, "pyproject.toml": PYPROJECT})))
    assert plan.constraints == ["plyfile==1.1"] and plan.requirements[-1].endswith("utils3d.git@9a4e")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": POETRY},
            ["a>=0.2.3,<0.3", "b[x]>=1.4,<1.5", "c", "d==1.0", "e @ git+https://example.com/e.git@1f ", "g==2"],
        ),
        (
            {"pylock.toml": PYLOCK},
            ["six==1.0 --hash=sha256:aa --hash=sha256:bb", "e @ git+https://example.com/e.git@1f"],
        ),
        ({"pyproject.toml": "tool.setuptools.dynamic.dependencies.file = ['r.txt']", "r.txt": "six"}, ["six"]),
    ],
)
def test_other_forms(files, expected, project):
    assert make_plan(read_project_file(project(files))).requirements == expected


def test_a_conda_environment(project, tmp_path):
    plan = make_plan(read_project_file(project({"environment.yml": CONDA, "more.txt": "six"})))
    conda = ["plyfile", "numpy==1.26.*", "scipy>=1.9", "opencv-python"]
    assert plan.requirements == [*conda, f"{tmp_path}/submodules/tool", "six"]
    assert list(plan.dropped) == ["torch==1.12.1.*", f"{tmp_path}/submodules/simple-knn"]
    assert list(plan.notes) == ["ffmpeg"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pyproject.toml", "[project", "pyproject.toml: Expected"),
        ("pyproject.toml", "[tool.ruff]", "lists no dependencies"),
        ("environment.yml", "a: [", "environment.yml: while parsing"),
        ("config.yaml", "model: large", "is not what its name says"),
        ("uv.lock", "package = []", "cannot read .*pyproject.toml"),
        ("setup.py", "", "the line '.' means this project"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(name, text, message, project):
    with pytest.raises(CommandError, match=message):
        read_project_file(project({name: text}))


def dry_run(path, capsys):
    """The first word of each line, by section."""
    assert main(["install", "--dry-run", "-r", str(path)]) == 0
    sections = [part.splitlines() for part in capsys.readouterr().out.split("\n\n")]
    return {lines[0].split()[0]: [line.split()[0] for line in lines[1:]] for lines in sections}


def test_the_projects_own_files_tell_what_blocks(project, capsys):
    files = {
        "requirements.txt": "fused-bilagrid\ndiffoctreerast\npointops\ncubvh",
        "app.py": "import torch_sparse, cubvh\ntry:\n    import fused_bilagrid\nexcept ImportError:\n    pass\n",
        "lib/mesh.py": "def extract():\n    import diffoctreerast, MinkowskiEngine, udf_ext, diso\n# import cumesh\n",
        "lib/conv_torchsparse.py": "import torchsparse",
        "lib/old.py": "print 'pointops'",
        "lib/draw.py": "import diff_gaussian_rasterization\ncolor, radii, depth, alpha = rasterizer(means)",
        "ops/setup.py": "setup(ext_modules=[CUDAExtension('ops', [])])",
        "venv/pyvenv.cfg": "",
        "venv/other.py": "import o_voxel",
    }
    sections = dry_run(project(files), capsys)
    assert sections["Still"] == ["cubvh", "torch_sparse", "udf_ext", "ops/setup.py"]
    assert sections["Left"] == ["fused-bilagrid", "diffoctreerast", "pointops"]
    assert sections["Worth"] == ["torchsparse", "MinkowskiEngine", "ANY3D_DGR=depth"]


def test_a_folder_that_is_too_large_for_a_project_is_not_searched(project, monkeypatch, capsys):
    monkeypatch.setattr(imports, "MOST_FILES", 2)
    sections = dry_run(project({"requirements.txt": "cubvh", "a.py": "", "b.py": "import cumesh"}), capsys)
    assert sections["Still"] == ["cubvh"] and len(sections["Worth"]) == 1

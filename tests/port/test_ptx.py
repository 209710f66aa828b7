"""Which asm statements are ported, reported or left alone. test_ptx_bits.py has the results of the ported ones."""

import subprocess

import pytest

from amd.toolchains import library_of
from port.porting import assert_marked, ported

LEADING_ONE = 'asm("bfind.u32 %0, %1;" : "=r"(x) : "r"(y))'


def in_function(body):
    return f"__device__ unsigned f(unsigned x, unsigned y, float z, double w, int* p) {{\n{body}\nreturn x; }}\n"


@pytest.mark.parametrize(
    "text",
    [
        in_function(f"{LEADING_ONE};"),
        in_function(f"if (y) {LEADING_ONE}; else x = 0;"),
        in_function('__asm__ __volatile__ (\n"bfind.u32 " /* the place */\n"%0, %1;"\n: "=r" (x)\n: "r" (y));'),
        in_function('asm(R"(bfind.u32 %0, %1;)" : "=r"(x) : "r"(y));'),
        f"#define LEADING_ONE(x, y) \\\n  {LEADING_ONE}\n",
        f"BEGIN_NAMESPACE\nDEVICE_FUNCTION(unsigned) f(unsigned y) BEGIN unsigned x; {LEADING_ONE}; END\n",
    ],
)
@pytest.mark.parametrize("path", ["kernel.cu", "deep/util.inl", "deep/util.cuh"])
def test_ported_wherever_it_stands(path, text):
    files, remarks = ported({path: text})
    assert files[path].count("ANY3D_PTX(") == 1 and "ptx::bfind<unsigned>" in files[path] and not remarks


@pytest.mark.parametrize(
    "body",
    [
        f"// {LEADING_ONE};",
        'const char* text = "asm(\\"bfind.u32 %0, %1;\\")";',
        f"#if 0\n{LEADING_ONE};\n#endif",
        f"#ifndef USE_ROCM\n{LEADING_ONE};\n#endif",
        'asm volatile("" : : : "memory");',
        'asm("bsr %1, %0" : "=r"(x) : "r"(y));',
        'asm("v_ffbh_u32 %0, %1" : "=v"(x) : "v"(y));',
    ],
)
def test_left_alone(body):
    assert ported(in_function(body)) == ({"kernel.cu": in_function(body)}, [])


@pytest.mark.parametrize(
    "body",
    [
        'asm("frobnicate.b32 %0;" : "=r"(x)); //! any3d does not know',
        'asm("ex2.approx.f32 %0, %0;" : "+f"(z)); //! is approximate',
        'asm("add.rz.f64 %0, %0, %0;" : "+d"(w)); //! rounds a double in one direction',
        'asm("add.cc.u32 %0, %0, %1;" : "+r"(x) : "r"(y)); //! suffix .cc',
        'asm("ld.global.nc.u32 %0, [%1];" : "=r"(x) : "l"(p)); //! memory spaces',
        'asm("bar.sync 1, 64;"); //! synchronizes',
        'asm("mov.u32 %0, %%smid;" : "=r"(x)); //! where on an NVIDIA chip',
        'asm("{ again: sub.u32 %0, %0, 1; bra again; }" : "+r"(x)); //! labels',
        'asm("{ .reg .b32 t; not.b32 t, %0;" : : "r"(y)); //! another asm statement closes',
        'asm("add.u32 %0, %0, %1;" : "=r"(x) : "r"(y)); //! before anything is written',
        'asm("not.b32 %1, %1; mov.b32 %0, %1;" : "=r"(x) : "r"(y)); //! declared as an input',
        'asm("add.u32 %0, %1;" : "=r"(x) : "r"(y)); //! too few operands',
        'asm("add." TYPE " %0, %1, %1;" : "=r"(x) : "r"(y)); //! string literals alone',
        "__fma_rz(w, w, w); //! ROCm lacks __fma_rz",
        "x = __cvta_generic_to_shared(p); //! memory spaces",
    ],
)
def test_reported_and_not_guessed(body):
    assert_marked({"kernel.cu": in_function(body)})
    assert "ANY3D_PTX(" not in ported(in_function(body))[0]["kernel.cu"]


@pytest.mark.parametrize("is_used", [False, True])
@pytest.mark.hipcc
def test_unported_ptx_stops_a_build_only_if_it_is_used(is_used, tmp_path):
    text = "#include <hip/hip_runtime.h>\ninline " + in_function('asm("ex2.approx.f32 %0, %0;" : "+f"(z));')
    text += f"__global__ void k(int* p) {{ *p = {'f(0, 0, 0, 0, p)' if is_used else 0}; }}\n"
    for path, data in ported(text)[0].items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(data)
    command = library_of("hipcc"), "--offload-arch=gfx1100", "--offload-device-only", "-c", "kernel.cu"
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode != 0) == ("has no portable form" in run.stderr) == is_used, run.stderr


def test_a_project_keeps_its_own_stand_in_for_an_intrinsic():
    files = {
        "shim.h": "#ifdef USE_ROCM\n#define __frcp_rz(x) (1 / (x))\n#endif\n",
        "a.cu": in_function("__frcp_rz(z);"),
    }
    assert ported(files) == (files, [])
    assert "ANY3D_INTRINSIC(frcp_rz)(z)" in ported(files["a.cu"])[0]["kernel.cu"]

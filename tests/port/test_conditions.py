import pytest

from any3d.port.conditions import is_compiled_for_rocm, is_written_for_rocm, needs_porting
from any3d.port.syntax import SourceFile

SHARED, NOT_ON_ROCM, ONLY_ON_ROCM = (True, False, True), (False, False, False), (True, True, False)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", SHARED),
        ("#if 0\n", NOT_ON_ROCM),
        ("#if 0\n#else\n", SHARED),
        ("#if 0\n#endif\n", SHARED),
        ("#ifndef USE_ROCM // why\n", NOT_ON_ROCM),
        ("  #  ifdef USE_ROCM\r\n", ONLY_ON_ROCM),
        ("\ufeff#ifdef USE_ROCM\n", ONLY_ON_ROCM),
        ("#if !defined(__HIP_PLATFORM_AMD__)\n", NOT_ON_ROCM),
        ("#if !defined __HIP_PLATFORM_AMD__\n#else\n", ONLY_ON_ROCM),
        ("#if defined(FAST) && \\\n  /* see\n above */ !defined(USE_ROCM)\n", NOT_ON_ROCM),
        ("#if defined(FAST) || !defined(USE_ROCM)\n", SHARED),
        ("#if defined(FAST) || defined(USE_ROCM)\n", SHARED),
        ("#if defined(USE_ROCM) && ROCM_VERSION >= 60200\n", ONLY_ON_ROCM),
        ("#ifdef __HIPCC__\n", ONLY_ON_ROCM),
        ("#ifdef __CUDACC__\n", SHARED),
        ("#ifdef __NVCC__\n", NOT_ON_ROCM),
        ("#if FAST\n#elif USE_ROCM\n#elif SLOW\n", NOT_ON_ROCM),
        ("#if FAST\n#elif USE_ROCM\n#else\n", NOT_ON_ROCM),
        ("#ifndef USE_ROCM\n#if 1\n#else\n#endif\n", NOT_ON_ROCM),
        ("#ifndef USE_ROCM\n#if 0\n#endif\n#else\n", ONLY_ON_ROCM),
        ("#if 2 * 0x10 - 040\n", NOT_ON_ROCM),
        ("#if __has_include(<cub/cub.cuh>)\n", SHARED),
        ("#if 1 / 0\n", SHARED),
        ("#if\n", SHARED),
        ("#endif\n#else\n", SHARED),
        ("f(a,\n#ifndef USE_ROCM\n", NOT_ON_ROCM),
        ("/*\n#if 0\n*/\n", SHARED),
        ('auto text = R"x(\n#if 0\n)x";\n', SHARED),
        ('auto text = "/*";\n#if 0\n/**/', NOT_ON_ROCM),
    ],
)
def test_which_vendors_see_a_place(before, expected):
    file, offset = SourceFile("a.cu", f"{before}here;\n".encode()), len(before.encode())
    assert tuple(ask(file, offset) for ask in (is_compiled_for_rocm, is_written_for_rocm, needs_porting)) == expected

import pytest

from port.porting import assert_marked


def assert_kernel_marked(body):
    head = "__global__ void k(int* x, int n) { int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
    assert_marked({"kernel.cu": f"{head}\n{body}\n}}\n"})


@pytest.mark.parametrize(
    "body",
    [
        "if (i >= n) return; //! `__syncthreads` at line 3\n__syncthreads();",
        "if (x[i] == 0) { x[0] = 1; return; } //! may return\nn = __syncthreads_count(n);",
        "bool out = false; if (t > n) out = true;\nif (out) return; //! may return\n__syncthreads();",
        "if (threadIdx.y > n) return; //! may return\n__syncthreads();",
        "if (__all_sync(~0u, x[t])) return; //! may return\n__syncthreads();",
        "for (;;) { __syncthreads();\nif (atomicAdd(x, 1) > n) return; //! may return\n}",
        "while (n--) {\nif (x[i]) continue; //! may continue\n__syncthreads(); }",
        "while (n--) { __syncthreads();\nif (x[i]) break; //! may break\n}",
        "int a = 0, b = 0;\nwhile (a < n) { //! only some reach\n__syncthreads(); a = b; b = t; }",
        "if (t < n) { //! only some reach\n__syncthreads(); }",
        "for (; i < n; i += gridDim.x * blockDim.x) //! only some reach\n__syncthreads();",
        "switch (t) { //! only some reach\ncase 0: __syncthreads(); }",
        "int a[2]; a[0] = t; int2 b; b.x = a[0];\nif (b.x) return; //! may return\n__syncthreads();",
        "auto all = cg::this_thread_block();\nif (all.thread_rank() > n) return; //! `sync`\nall.sync();",
        "cg::thread_block all = make();\nif (t) return; //! `sync`\ncg::sync(all);",
        "if (t) return; //! `BlockReduce`\n*x = BlockReduce(storage).Sum(t);",
        "if (blockIdx.x >= n || x[blockIdx.y] == 0) return; __syncthreads();",
        "__syncthreads(); if (i >= n) return; x[i] = 0;",
        "__shared__ int s; if (t == 0) s = atomicAdd(x, 1); __syncthreads(); if (s > n) return; __syncthreads();",
        "x[t] = t; if (x[0]) return; __syncthreads();",
        "if (__syncthreads_and(i >= n)) return; __syncthreads();",
        "t = n; if (t) return; __syncthreads();",
        "{ int n = t; x[n] = 0; } if (n) return; __syncthreads();",
        "for (int j = 0; j < n; j++) { __syncthreads(); for (int j = t; j < n; j += 64) x[j] = 0; }",
        "while (n--) { __syncthreads(); if (x[i]) continue; x[i] = 1; }",
        "for (int j = 0; j < n; j++) if (x[j] == t) break; switch (t) { case 0: break; } __syncthreads();",
        "if (n == 0) { if (t) return; *x = 0; return; } __syncthreads();",
        "if (n) { if (t) return; } else __syncthreads();",
        "auto f = [&] { if (t) return; }; __syncthreads();",
        "auto warp = cg::tiled_partition<32>(cg::this_thread_block()); if (t / 32) return; warp.sync();",
        "#ifndef USE_ROCM\nif (t) return;\n#endif\n__syncthreads();",
        "if (i >= n) return; x[i] = __ballot_sync(~0u, x[i]);",
    ],
)
def test_barriers(body):
    assert_kernel_marked(body)


def test_barriers_and_thread_numbers_are_followed_through_calls_and_macros_in_other_files():
    helpers = """
#define WAIT() __syncthreads()
#define ROW (blockIdx.x * 64 + threadIdx.x)
__device__ int rank() { return threadIdx.x; }
__device__ void wait() { WAIT(); }
template <class T> __device__ T shared_out(T value) { __shared__ T s; if (!rank()) s = value; wait(); return s; }
__device__ void step(int mine, int all) {
  if (all) return;
  if (mine) return; //! `wait` at line 10
  wait();
}
__device__ void store(int* x) { if (rank()) return; *x = 0; }
__device__ int forever(int n) { return n ? forever(n - 1) : rank(); }
"""
    kernels = """
__global__ void a(int n) {
  if (ROW >= n) return; //! `shared_out`
  shared_out<int>(n);
}
__global__ void b(int* x, int n) { store(x); if (shared_out(forever(n))) return; step(rank(), n); }
void launch(int n) { if (rank()) return; a<<<1, 1>>>(n); }
"""
    assert_marked({"helpers.cuh": helpers, "kernels.cu": kernels})


def test_a_function_too_deep_to_follow_is_named():
    assert_marked({"a.cu": f"__global__ void k(int n) {{ //? too deeply\n__syncthreads(); n = n{' + n' * 600}; }}"})


@pytest.mark.parametrize(
    "body",
    [
        "if (t & 1) //! __shfl_sync from both sides\nn = __shfl_sync(~0u, t, 0); else n = __shfl_sync(~0u, i, 1);",
        "if (t < 16) { //! __syncwarp from both sides\n*x = 1; __syncwarp(); } else { __syncwarp(); n = *x; }",
        "if (t / 32) n = __shfl_sync(~0u, t, 0); else n = __shfl_sync(~0u, i, 1);",
        "if (t < warpSize) __syncwarp(); else __syncwarp();",
        "unsigned m = __ballot_sync(~0u, t & 1); if (t & 1) __syncwarp(m); else __syncwarp(~m);",
        "unsigned m = __match_any_sync(~0u, t & 1); if (t & 1) __syncwarp(m); else __syncwarp(m);",
        "if (t & 1) __syncwarp(__activemask()); else __syncwarp(__activemask());",
    ],
)
def test_warp_functions_reached_from_two_sides(body):
    assert_kernel_marked(body)


@pytest.mark.parametrize(
    "body",
    [
        "while (atomicCAS(x, 0, 1) != 0); //! spin lock\nx[1]++; atomicExch(x, 0);",
        "for (int j = 0; j < n; j++)\ndo {} while (atomicExch(&x[j], 1)); //! spin lock",
        "bool done = false;\nwhile (!done) //! spin lock\nif (!atomicCAS(x, 0, 1)) done = true, x[1]++, *x = 0;",
        "while (atomicAdd(x, 0) < t) __nanosleep(8); //! spin lock",
        "volatile int* turn = x;\nwhile (*turn != t) {} //! spin lock",
        "while (*(volatile int*)x != t) {} //! spin lock",
        "if (t % 32 == 0)\nwhile (atomicCAS(x, 0, 1)); //! spin lock",
        "if (threadIdx.x == 0)\nwhile (atomicCAS(x, 0, 1)); //? one thread waits",
        "int old = *x, seen; do { seen = old; old = atomicCAS(x, seen, seen * t); } while (old != seen);",
        "while (atomicCAS(&x[i], 0, t)) i = (i + 1) % n;",
        "Cursor at(t); while (true) { if (!atomicCAS(&x[at.slot()], 0, t)) break; at.advance(); }",
        "while (atomicAdd(x, 1) < n) x[1] = 0;",
        "for (int tries = 0; tries < 8; tries++) if (!atomicCAS(x, 0, 1)) break;",
        "volatile int* parent = x; while (parent[t] != t) t = parent[t];",
    ],
)
def test_waiting_loops(body):
    assert_kernel_marked(body)


def test_tall_copies():
    copies = """
void copy(char* to, char* from, size_t rows) {
  const int planes = 3 * SIDE;
  int more = 4;
  cudaMemcpy2D(to, 16, from, 12, 12, rows, cudaMemcpyDeviceToDevice); //! `rows` rows
  CHECK(cudaMemcpy2DAsync(to, pitch(1, 2), from, 12, 12, 2'000'000, kind, stream)); //! a million
  cudaMemset2D(to, 16, 0, 12, SIDE * SIDE); //! cudaMemset2D has
  cudaMemset2DAsync(to, 16, 0, 12, more); //! `more`
  cudaMemset2D(to, 16, 0, 12, SELF); //! `SELF`
  cudaMemcpy2D(to, rows, from, rows, rows, planes, kind);
  cudaMemset2D(to, 16, 0, rows, kColumns);
#ifndef USE_ROCM
  cudaMemset2D(to, 16, 0, 12, rows);
#endif
}"""
    sizes = "#define SIDE (1 << 11) // pixels\n#define SELF SELF\nconstexpr int rows = 2, kColumns = rows + 1;\n"
    assert_marked({"copy.cpp": copies, "sizes.h": sizes})


def test_shared_memory():
    text = """
#define TILE 64
__global__ void fits() { __shared__ float4 a[TILE][TILE]; __shared__ Unknown b[TILE]; }
__global__ void too_large() { //! 65540 bytes
  __shared__ float4 a[TILE][TILE];
  __shared__ unsigned count;
}
void allow(int bytes) {
  cudaFuncSetAttribute(fits, cudaFuncAttributeMaxDynamicSharedMemorySize, TILE * 1024);
  cudaFuncSetAttribute(k<1, 2>, cudaFuncAttributeMaxDynamicSharedMemorySize, 24576 * sizeof(float)); //! 98304 bytes
  cudaFuncSetAttribute(fits, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes); //? `bytes` is more than 64 KB
}"""
    assert_marked({"kernel.cu": text})

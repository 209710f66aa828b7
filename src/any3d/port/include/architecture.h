// Added by `any3d port`. ANY3D_CUDA_ARCH is __CUDA_ARCH__, which ROCm does not define.
//
// An AMD GPU counts as sm_60: it has shuffles, 16-bit floats and atomicAdd of doubles, its lanes run in lock step, and
// it has none of the later cards' instructions. As with nvcc, the macro is undefined while host code is compiled.
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)
#define ANY3D_CUDA_ARCH 600
#elif defined(__CUDA_ARCH__)
#define ANY3D_CUDA_ARCH __CUDA_ARCH__
#endif

// Added by `any3d port`. PyTorch's hipify renames only some of CUB's names, and this finds the rest in hipCUB.
#ifdef __HIP_PLATFORM_AMD__
namespace hipcub {}
namespace cub = hipcub;
#endif

// Added by `any3d port`. Where braces narrow a value, clang now converts it as nvcc and g++ do, and does not refuse.
#if defined(__clang__) && defined(__HIP_PLATFORM_AMD__)
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#endif

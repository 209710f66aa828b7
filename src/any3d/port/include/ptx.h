// Inline PTX beside portable code with the same bits. -DANY3D_PORT_FORCE uses the portable code on NVIDIA too.
#pragma once

#include "ptx_floats.h"
#include "ptx_reciprocal.h"
#include "ptx_video.h"

#ifdef ANY3D_PTX_IS_NATIVE
#define ANY3D_PTX(portable, ...) __VA_ARGS__
#else
#define ANY3D_PTX_UNWRAP(...) __VA_ARGS__
#define ANY3D_PTX(portable, ...) \
  do {                           \
    ANY3D_PTX_UNWRAP portable;   \
  } while (0)
#endif

// PTX that has no portable form stops a build for AMD only if it is used. Left bare, it would in any case.
#ifdef __HIP__
#define ANY3D_UNPORTED_PTX(...) any3d_port::ptx::unported()
#else
#define ANY3D_UNPORTED_PTX(...) __VA_ARGS__
#endif

namespace any3d_port {
namespace ptx {

#ifdef __HIP__
__attribute__((device, error("this inline PTX has no portable form; `any3d port` says why"))) void unported();
#endif

ANY3D_PTX_FUNCTION void clobber_memory() { asm volatile("" : : : "memory"); }

}  // namespace ptx
}  // namespace any3d_port

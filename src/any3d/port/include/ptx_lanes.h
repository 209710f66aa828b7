// For inline PTX that reads the lane registers, which describe the logical warp of 32 lanes.
#pragma once

#include "lanes.h"
#include "ptx.h"

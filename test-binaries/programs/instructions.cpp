// Each instruction family, with its modifiers, on edge values. The expected results follow the PTX ISA's definitions
// and the host's long double arithmetic, and owe nothing to Softwarp's code.
#include "instructions/atomic.h"
#include "instructions/bits.h"
#include "instructions/compare.h"
#include "instructions/convert.h"
#include "instructions/floating.h"
#include "instructions/integer.h"
#include "instructions/matrix.h"
#include "instructions/video.h"
#include "instructions/warp.h"

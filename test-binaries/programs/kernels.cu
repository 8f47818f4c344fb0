// Ordinary kernels, by topic.
#include "kernels/atomics.h"
#include "kernels/barriers.h"
#include "kernels/calls.h"
#include "kernels/control.h"
#include "kernels/indices.h"
#include "kernels/memory.h"
#include "kernels/reductions.h"
#include "kernels/warps.h"

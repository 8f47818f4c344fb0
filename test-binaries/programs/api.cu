// The runtime and driver APIs beyond everyday use. It runs with two devices, on NVIDIA's runtimes and on ours.
#include "api/driver.h"
#include "api/graphs.h"
#include "api/memory.h"
#include "api/processes.h"
#include "api/refusals.h"
#include "api/streams.h"
#include "api/textures.h"

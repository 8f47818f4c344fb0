// Planted bugs, each with a correct twin. The cases NAME_bug and NAME_twin differ only where they test `bug`.
//
// A comment of the form `NAME: KIND: WORDS` marks a line that the checker must name, in a finding of that kind whose
// problem holds those words. A comment of just `NAME` marks a further line of the same finding.
#include "check.h"

#include <memory>

#define PLANTED(name)                                                                                                  \
    template <bool bug> void name();                                                                                   \
    CASE(name##_bug) { name<true>(); }                                                                                 \
    CASE(name##_twin) { name<false>(); }                                                                               \
    template <bool bug> void name()

template <class Body> __global__ void planted(Body body) { body(threadIdx.x); }

template <class Body> void launch(int blocks, int threads, Body body, size_t shared_bytes = 0) {
    planted<<<blocks, threads, shared_bytes>>>(body);
    cudaDeviceSynchronize();
}

// Unwritten device memory, which a static destructor frees.
template <class T = int> T *fresh(size_t count) {
    T *pointer;
    OK(cudaMalloc(&pointer, count * sizeof(T)));
    static std::vector<std::unique_ptr<void, decltype(&cudaFree)>> owned;
    owned.emplace_back(pointer, cudaFree);
    return pointer;
}

template <class T = int> T *zeroed(size_t count) {
    T *pointer = fresh<T>(count);
    OK(cudaMemset(pointer, 0, count * sizeof(T)));
    return pointer;
}

#include "bugs/copies.h"
#include "bugs/init.h"
#include "bugs/memory.h"
#include "bugs/race.h"
#include "bugs/shortcuts.h"
#include "bugs/sync.h"

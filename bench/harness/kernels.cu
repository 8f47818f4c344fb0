// Usage: kernels [cuda|opencl NAME]
// Checks and times one kernel at both sizes, or times launches if it is `empty`. With no arguments, lists the kernels.
#include <unistd.h>

#include "workload.h"
#ifdef WITH_OPENCL
#include "opencl.h"
#endif

#include "dialect.h"

#include "all_kernels.h"

static const Workload &find_workload(const std::string &name) {
    for (const Workload &workload : workloads)
        if (name == workload.name) return workload;
    fprintf(stderr, "no kernel is named %s\n", name.c_str());
    exit(2);
}

static void time_launches(Run &run) {
    const int count = 200;
    auto each_waited_for = [&] {
        for (int i = 0; i < count; i++) run.repeat();
    };
    auto queued = [&] {
        for (int i = 0; i < count; i++) run.runtime.launch(run.call);
        run.runtime.wait();
    };
    report("Launch and wait (µs)", "time", best_microseconds(each_waited_for) / count);
    report("Queued launch (µs)", "time", best_microseconds(queued) / count);
    clock_t start = clock();
    usleep(250000);
    report("CPU in the next idle 250 ms (ms)", "time", (clock() - start) * 1e3 / CLOCKS_PER_SEC);
}

static void time_kernel(Runtime &runtime, const Workload &workload) {
    double building = microseconds([&] { runtime.compile(workload.name, workload.file); });
    for (bool large : {false, true}) {
        Run run(runtime, large);
        workload.set_up(run);
        double best = best_microseconds([&] { run.repeat(); });
        report(workload.name, large ? "large" : "small", best);
        if (!large) report(workload.name, "compile", building + run.first_launch - best);
    }
}

int main(int argc, char **argv) {
    const Workload &nothing = find_workload("empty");
    if (argc != 3) {
        for (const Workload &workload : workloads)
            if (&workload != &nothing) puts(workload.name);
        return 0;
    }
    alarm(120);
    Runtime *runtime = new Cuda;
#ifdef WITH_OPENCL
    if (!strcmp(argv[1], "opencl")) runtime = new OpenCl;
#endif
    // This first kernel takes the cost of starting the runtime and its compiler.
    Run run(*runtime, false);
    runtime->compile(nothing.name, nothing.file);
    nothing.set_up(run);

    const Workload &chosen = find_workload(argv[2]);
    if (&chosen == &nothing) time_launches(run);
    else time_kernel(*runtime, chosen);
}

// Thrust's algorithms, and through them CUB's device-wide ones, against the standard library's.
#include "check.h"

#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <algorithm>
#include <map>
#include <numeric>

using Keys = std::vector<u32>;
using DeviceKeys = thrust::device_vector<u32>;

// Large inputs take other kernels than small ones, in which blocks wait for each other.
template <class Test> void at_each_size(Test test) {
    for (u32 size : {1, 1000, 70001}) {
        Keys host = tabulate(size, scramble);
        DeviceKeys device = host;
        test(host, device);
    }
}

template <class T> bool same(const thrust::device_vector<T> &device, const std::vector<T> &host) {
    std::vector<T> copied(device.size());
    thrust::copy(device.begin(), device.end(), copied.begin());
    return copied == host;
}

#define ALL(container) container.begin(), container.end()

struct Shorten {
    BOTH u32 operator()(u32 key) const { return key % 1000; }
};
struct IsOdd {
    BOTH bool operator()(u32 key) const { return key & 1; }
};
struct ByLastDigits {
    BOTH bool operator()(u32 a, u32 b) const { return a % 100 < b % 100; }
};

CASE(transform_reduce_and_scan) {
    at_each_size([](Keys &host, DeviceKeys &device) {
        thrust::transform(ALL(device), device.begin(), Shorten());
        std::transform(ALL(host), host.begin(), Shorten());
        EXPECT_EQ(thrust::reduce(ALL(device), 5ull), std::accumulate(ALL(host), 5ull));
        thrust::inclusive_scan(ALL(device), device.begin());
        std::partial_sum(ALL(host), host.begin());
        EXPECT(same(device, host));
    });
}

CASE(radix_sort) {
    at_each_size([](Keys &host, DeviceKeys &device) {
        thrust::sort(ALL(device));
        std::sort(ALL(host));
        EXPECT(same(device, host));
    });
}

CASE(selection) {
    at_each_size([](Keys &host, DeviceKeys &device) {
        DeviceKeys chosen(device.size());
        Keys expected;
        chosen.erase(thrust::copy_if(ALL(device), chosen.begin(), IsOdd()), chosen.end());
        std::copy_if(ALL(host), back_inserter(expected), IsOdd());
        EXPECT(same(chosen, expected));
    });
}

// A block writes where earlier ones have read, and where nothing is dropped it rewrites what the next one reads.
CASE(selection_in_place) {
    for (u32 repeats : {1, 3}) {
        Keys host = tabulate(20000, [&](u32 i) { return i / repeats; });
        DeviceKeys device = host;
        device.erase(thrust::unique(ALL(device)), device.end());
        host.erase(std::unique(ALL(host)), host.end());
        EXPECT(same(device, host));
#ifdef EVERYTHING
        device.erase(thrust::remove_if(ALL(device), IsOdd()), device.end());
        host.erase(std::remove_if(ALL(host), IsOdd()), host.end());
        EXPECT(same(device, host));
#endif
    }
}

#ifdef EVERYTHING
CASE(merge_sort_and_merge) {
    at_each_size([](Keys &host, DeviceKeys &device) {
        thrust::stable_sort(ALL(device), ByLastDigits());
        std::stable_sort(ALL(host), ByLastDigits());
        EXPECT(same(device, host));
        DeviceKeys merged(2 * device.size());
        Keys expected(merged.size());
        thrust::merge(ALL(device), ALL(device), merged.begin(), ByLastDigits());
        std::merge(ALL(host), ALL(host), expected.begin(), ByLastDigits());
        EXPECT(same(merged, expected));
    });
}

CASE(by_key) {
    at_each_size([](Keys &host, DeviceKeys &values) {
        std::map<double, u32> totals;
        for (u32 value : host) totals[value % 300 - 99.5] += value;
        thrust::device_vector<double> keys = tabulate(host.size(), [&](u32 i) { return host[i] % 300 - 99.5; });
        thrust::device_vector<double> distinct(totals.size());
        DeviceKeys sums(totals.size());
        thrust::sort_by_key(ALL(keys), values.begin());
        thrust::reduce_by_key(ALL(keys), values.begin(), distinct.begin(), sums.begin());
        std::vector<double> expected_keys;
        Keys expected_sums;
        for (auto [key, sum] : totals) expected_keys.push_back(key), expected_sums.push_back(sum);
        EXPECT(same(distinct, expected_keys) && same(sums, expected_sums));
        keys.erase(thrust::unique(ALL(keys)), keys.end());
        EXPECT(same(keys, expected_keys));
    });
}

CASE(partition_and_search) {
    at_each_size([](Keys &host, DeviceKeys &device) {
        thrust::stable_partition(ALL(device), IsOdd());
        std::stable_partition(ALL(host), IsOdd());
        EXPECT(same(device, host));
        EXPECT_EQ(thrust::max_element(ALL(device)) - device.begin(), std::max_element(ALL(host)) - host.begin());
        Keys sorted = host;
        std::sort(ALL(sorted));
        DeviceKeys table = sorted, places(host.size());
        thrust::lower_bound(ALL(table), ALL(device), places.begin());
        EXPECT(same(places, tabulate(host.size(), [&](u32 i) {
                        return u32(std::lower_bound(ALL(sorted), host[i]) - sorted.begin());
                    })));
    });
}
#endif

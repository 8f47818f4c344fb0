//! `libcufft.so.11` and `libcufft.so.12`, which differ only in the version that they report.

#![allow(non_snake_case)]

use cufft_shim::api::*;
use cufft_shim::{Error, Library, Missing, Ptr, guard};

macro_rules! exports {
    ($($symbol:ident($($argument:ident: $type:ty),*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $symbol($($argument: $type),*) -> u32 {
            let status = guard::<Library, _>(stringify!($symbol), false, || $body);
            cufft_shim::trace_plain!($symbol($($argument),*) = status)
        }
    )*};
}

/// The four ways to use one description of a transform. A name in brackets is left out where cuFFT has none.
macro_rules! planning {
    ($([$($plan:ident, $estimate:ident)?] $make:ident, $size:ident $arguments:tt = $shape:expr;)*) => {$(
        planning!(@with_handle $make, $size $arguments $shape);
        $(planning!(@alone $plan, $estimate $arguments $shape);)?
    )*};
    (@with_handle $make:ident, $size:ident ($($argument:ident: $type:ty),*) $shape:expr) => {
        exports! {
            $make(handle: u32, $($argument: $type,)* bytes: Ptr<u64>) = make_plan(handle, $shape?, bytes);
            $size(handle: u32, $($argument: $type,)* bytes: Ptr<u64>) = check(handle).and(estimate($shape?, bytes));
        }
    };
    (@alone $plan:ident, $estimate:ident ($($argument:ident: $type:ty),*) $shape:expr) => {
        exports! {
            $plan(handle: Ptr<u32>, $($argument: $type),*) = plan(handle, $shape?);
            $estimate($($argument: $type,)* bytes: Ptr<u64>) = estimate($shape?, bytes);
        }
    };
}

planning! {
    [cufftPlan1d, cufftEstimate1d] cufftMakePlan1d, cufftGetSize1d(x: i32, code: u32, batches: i32)
        = shape(&[x], code, batches);
    [cufftPlan2d, cufftEstimate2d] cufftMakePlan2d, cufftGetSize2d(x: i32, y: i32, code: u32)
        = shape(&[x, y], code, 1);
    [cufftPlan3d, cufftEstimate3d] cufftMakePlan3d, cufftGetSize3d(x: i32, y: i32, z: i32, code: u32)
        = shape(&[x, y, z], code, 1);
    [cufftPlanMany, cufftEstimateMany] cufftMakePlanMany, cufftGetSizeMany(
        rank: i32, sizes: Ptr<i32>, from: Ptr<i32>, from_stride: i32, from_distance: i32,
        to: Ptr<i32>, to_stride: i32, to_distance: i32, code: u32, batches: i32
    ) = advanced_shape(rank, sizes, [(from, from_stride, from_distance), (to, to_stride, to_distance)], code, batches);
    [] cufftMakePlanMany64, cufftGetSizeMany64(
        rank: i32, sizes: Ptr<i64>, from: Ptr<i64>, from_stride: i64, from_distance: i64,
        to: Ptr<i64>, to_stride: i64, to_distance: i64, code: u32, batches: i64
    ) = advanced_shape(rank, sizes, [(from, from_stride, from_distance), (to, to_stride, to_distance)], code, batches);
}

macro_rules! typed_planning {
    ($($symbol:ident: $use:expr;)*) => {
        exports! {$(
            $symbol(
                handle: u32, rank: i32, sizes: Ptr<i64>,
                from: Ptr<i64>, from_stride: i64, from_distance: i64, from_type: u32,
                to: Ptr<i64>, to_stride: i64, to_distance: i64, to_type: u32,
                batches: i64, bytes: Ptr<u64>, compute_type: u32
            ) = {
                let sides = [(from, from_stride, from_distance), (to, to_stride, to_distance)];
                let code = type_code([from_type, to_type, compute_type])?;
                $use(handle, advanced_shape(rank, sizes, sides, code, batches)?, bytes)
            };
        )*}
    };
}

typed_planning! {
    cufftXtMakePlanMany: make_plan;
    cufftXtGetSizeMany: |handle, shape, bytes| check(handle).and(estimate(shape, bytes));
}

exports! {
    cufftCreate(handle: Ptr<u32>) = create(handle);
    cufftDestroy(handle: u32) = destroy(handle);
    cufftSetStream(handle: u32, stream: u64) = set_stream(handle, stream);

    cufftGetSize(handle: u32, bytes: Ptr<u64>) = check(handle).and_then(|()| bytes.write(0));
    cufftSetWorkArea(handle: u32, _area: u64) = check(handle);
    cufftSetAutoAllocation(handle: u32, _automatic: i32) = check(handle);
    cufftXtSetWorkAreaPolicy(handle: u32, _policy: u32, _bytes: u64) = check(handle);

    cufftExecC2C(handle: u32, from: u64, to: u64, sign: i32) = execute(handle, Some(C2C), from, to, sign);
    cufftExecZ2Z(handle: u32, from: u64, to: u64, sign: i32) = execute(handle, Some(C2C | DOUBLE), from, to, sign);
    cufftExecR2C(handle: u32, from: u64, to: u64) = execute(handle, Some(R2C), from, to, 0);
    cufftExecD2Z(handle: u32, from: u64, to: u64) = execute(handle, Some(R2C | DOUBLE), from, to, 0);
    cufftExecC2R(handle: u32, from: u64, to: u64) = execute(handle, Some(C2R), from, to, 0);
    cufftExecZ2D(handle: u32, from: u64, to: u64) = execute(handle, Some(C2R | DOUBLE), from, to, 0);
    cufftXtExec(handle: u32, from: u64, to: u64, sign: i32) = execute(handle, None, from, to, sign);

    cufftXtSetJITCallback(handle: u32, name: Ptr<u8>, code: Ptr<u8>, bytes: u64, kind: u32, info: Ptr<u64>)
        = set_callback(handle, name, code, bytes, kind, info);
    __cufftXtSetJITCallback_12_7(handle: u32, name: Ptr<u8>, code: Ptr<u8>, bytes: u64, kind: u32, info: Ptr<u64>)
        = set_callback(handle, name, code, bytes, kind, info);

    cufftGetVersion(number: Ptr<i32>) = {
        let [major, minor, patch] = version(env!("MAJOR_VERSION"));
        number.write::<Error>(major * 1000 + minor * 100 + patch)
    };
    cufftGetProperty(property: u32, value: Ptr<i32>)
        = value.write::<Error>(*version(env!("MAJOR_VERSION")).get(property as usize).ok_or(Error::InvalidType)?);
}

macro_rules! unsupported {
    ($($symbol:ident)*) => { exports! { $($symbol() = Missing;)* } };
}

// Tuning properties, the callbacks of the static library, and transforms across devices.
unsupported! {
    cufftSetPlanPropertyInt64 cufftGetPlanPropertyInt64 cufftResetPlanProperty
    cufftXtSetCallback cufftXtClearCallback cufftXtSetCallbackSharedSize
    cufftXtSetGPUs cufftXtMalloc cufftXtMemcpy cufftXtFree cufftXtSetWorkArea cufftXtQueryPlan cufftXtExecDescriptor
    cufftXtExecDescriptorC2C cufftXtExecDescriptorR2C cufftXtExecDescriptorC2R
    cufftXtExecDescriptorZ2Z cufftXtExecDescriptorD2Z cufftXtExecDescriptorZ2D
}

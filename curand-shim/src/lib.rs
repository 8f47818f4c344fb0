//! `libcurand.so.10`: cuRAND's host API, with the sequences of its device API. See `docs/libraries.md`.

#![allow(non_snake_case)]

mod algorithms;
mod generator;
mod nvidia;
mod poisson;
mod request;
mod sequences;

use cuda_abi::{Missing, Ptr, guard, trace_plain};
use generator::{change, create, destroy, generate};
use request::Distribution::*;

const VERSION: [i32; 3] = [10, 4, 0];

/// A `curandStatus_t` other than success.
#[derive(Clone, Copy)]
struct Error(u32);

type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    const NOT_INITIALIZED: Self = Self(101);
    const ALLOCATION_FAILED: Self = Self(102);
    const WRONG_TYPE: Self = Self(103);
    const OUT_OF_RANGE: Self = Self(104);
    const LENGTH_NOT_MULTIPLE: Self = Self(105);
    const LAUNCH_FAILURE: Self = Self(201);
    const INITIALIZATION_FAILED: Self = Self(203);
    const NOT_SUPPORTED: Self = Self(204);

    fn unless(self, condition: bool) -> Result {
        if condition { Ok(()) } else { Err(self) }
    }
}

impl From<Error> for u32 {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<cuda_abi::NullPointer> for Error {
    fn from(_: cuda_abi::NullPointer) -> Self {
        Self::OUT_OF_RANGE
    }
}

struct Library;

impl cuda_abi::Api for Library {
    const NOT_SUPPORTED: u32 = Error::NOT_SUPPORTED.0;
    const INTERNAL_ERROR: u32 = 999;
}

macro_rules! exports {
    ($($symbol:ident($($argument:ident: $type:ty),*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $symbol($($argument: $type),*) -> u32 {
            let status = guard::<Library, _>(stringify!($symbol), false, || $body);
            trace_plain!($symbol($($argument),*) = status)
        }
    )*};
}

exports! {
    curandCreateGenerator(handle: Ptr<u64>, kind: u32) = handle.write_with(|| create(kind, true));
    curandCreateGeneratorHost(handle: Ptr<u64>, kind: u32) = handle.write_with(|| create(kind, false));
    curandDestroyGenerator(handle: u64) = destroy(handle);
    curandSetStream(handle: u64, stream: u64) = change(handle, |generator| generator.set_stream(stream));
    curandSetPseudoRandomGeneratorSeed(handle: u64, seed: u64) = change(handle, |generator| generator.set_seed(seed));
    curandSetGeneratorOffset(handle: u64, offset: u64) = change(handle, |generator| generator.set_offset(offset));
    curandSetGeneratorOrdering(handle: u64, order: u32) = change(handle, |generator| generator.set_order(order));
    curandSetQuasiRandomGeneratorDimensions(handle: u64, count: u32)
        = change(handle, |generator| generator.set_dimensions(count));
    curandGenerateSeeds(handle: u64)
        = nvidia::seed_its_own(handle).unwrap_or_else(|| change(handle, |generator| generator.start().map(drop)));

    curandGenerate(handle: u64, to: u64, count: usize) = generate(handle, to, count, Bits);
    curandGenerateLongLong(handle: u64, to: u64, count: usize) = generate(handle, to, count, LongBits);
    curandGenerateUniform(handle: u64, to: u64, count: usize) = generate(handle, to, count, Uniform);
    curandGenerateUniformDouble(handle: u64, to: u64, count: usize) = generate(handle, to, count, UniformDouble);
    curandGenerateNormal(handle: u64, to: u64, count: usize, mean: f32, deviation: f32)
        = generate(handle, to, count, Normal { mean, deviation, log: false });
    curandGenerateLogNormal(handle: u64, to: u64, count: usize, mean: f32, deviation: f32)
        = generate(handle, to, count, Normal { mean, deviation, log: true });
    curandGenerateNormalDouble(handle: u64, to: u64, count: usize, mean: f64, deviation: f64)
        = generate(handle, to, count, NormalDouble { mean, deviation, log: false });
    curandGenerateLogNormalDouble(handle: u64, to: u64, count: usize, mean: f64, deviation: f64)
        = generate(handle, to, count, NormalDouble { mean, deviation, log: true });
    curandGeneratePoisson(handle: u64, to: u64, count: usize, mean: f64)
        = nvidia::poisson_of_its_own(handle, to, count, mean).unwrap_or_else(|| match count {
            0 => generate(handle, to, 0, Bits),
            _ => generate(handle, to, count, Poisson(poisson::Poisson::new(mean)?)),
        });
    curandGeneratePoissonMethod() = Missing;

    curandCreatePoissonDistribution(mean: f64, address: Ptr<u64>) = address.write_with(|| poisson::upload(mean));
    curandDestroyDistribution(address: u64) = poisson::free(address);

    curandGetDirectionVectors32(table: u64, set: u32) = nvidia::table("curandGetDirectionVectors32", table, set);
    curandGetDirectionVectors64(table: u64, set: u32) = nvidia::table("curandGetDirectionVectors64", table, set);
    curandGetScrambleConstants32(table: u64) = nvidia::table("curandGetScrambleConstants32", table, 0);
    curandGetScrambleConstants64(table: u64) = nvidia::table("curandGetScrambleConstants64", table, 0);

    curandGetVersion(number: Ptr<i32>) = number.write::<Error>(VERSION[0] * 1000 + VERSION[1] * 100 + VERSION[2]);
    curandGetProperty(property: u32, value: Ptr<i32>)
        = value.write::<Error>(*VERSION.get(property as usize).ok_or(Error::OUT_OF_RANGE)?);
}

/// Tells a copy of this library from NVIDIA's.
#[unsafe(no_mangle)]
pub static softwarpCurand: u8 = 0;

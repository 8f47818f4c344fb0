//! The search for an algorithm, which always finds the same one.

use super::descriptors::{ALGORITHM, PREFERENCE, answer};
use super::matmul::describe_product;
use crate::api::{check_types, scale_type};
use crate::argument::data_type;
use crate::prelude::*;

const ALGORITHM_BYTES: u64 = 64;
/// A `cublasLtMatmulHeuristicResult_t`: an algorithm, a workspace size, a status and a count of waves.
type Found = [u32; 24];
const WAVES: usize = 19;

fn write_found(result: Arg) -> Result {
    let mut found: Found = [0; _];
    found[WAVES] = 1f32.to_bits();
    result.host().write::<Error>(found)?;
    ALGORITHM.initialize(result, ALGORITHM_BYTES, &[])
}

pub fn matmul_algo_check(_: u64, description: Arg, a: Arg, b: Arg, c: Arg, d: Arg, chosen: Arg, result: Arg) -> Result {
    ALGORITHM.open(chosen)?;
    describe_product(description, [a, b, c, d].map(|layout| [layout; 2]))?;
    write_found(result)
}

pub fn matmul_algo_get_heuristic(
    _handle: u64,
    description: Arg,
    a: Arg,
    b: Arg,
    c: Arg,
    d: Arg,
    preference: Arg,
    wanted: i64,
    results: Arg,
    count: Arg,
) -> Result {
    PREFERENCE.open(preference)?;
    ensure(wanted > 0)?;
    count.host().write::<Error>(0)?;
    describe_product(description, [a, b, c, d].map(|layout| [layout; 2]))?;
    write_found(results)?;
    count.host().write(1)
}

fn check_codes(compute: u32, [a, b, d]: [u32; 3]) -> Result {
    check_types(scale_type(compute, data_type(a)?)?, [data_type(a)?, data_type(b)?, data_type(d)?])
}

pub fn matmul_algo_get_ids(
    _handle: u64,
    compute: u32,
    _scale: u32,
    a: u32,
    b: u32,
    _c: u32,
    d: u32,
    wanted: i64,
    ids: Arg,
    count: Arg,
) -> Result {
    ensure(wanted > 0)?;
    ids.host().write::<Error>(0)?;
    count.host().write(i32::from(check_codes(compute, [a, b, d]).is_ok()))
}

pub fn matmul_algo_init(_: u64, compute: u32, _: u32, a: u32, b: u32, _: u32, d: u32, id: i64, result: Arg) -> Result {
    ensure(id == 0)?;
    check_codes(compute, [a, b, d])?;
    ALGORITHM.initialize(result, ALGORITHM_BYTES, &[])
}

pub fn matmul_algo_config_set_attribute(algorithm: Arg, attribute: u32, value: Arg, size: u64) -> Result {
    ALGORITHM.open(algorithm)?.set(attribute, value, size)
}

pub fn matmul_algo_config_get_attribute(algorithm: Arg, attribute: u32, value: Arg, size: u64, written: Arg) -> Result {
    ALGORITHM.open(algorithm)?.get(attribute, value, size, written)
}

pub fn matmul_algo_cap_get_attribute(algorithm: Arg, attribute: u32, value: Arg, size: u64, written: Arg) -> Result {
    ALGORITHM.open(algorithm)?;
    let number: u32 = match attribute {
        CUBLASLT_ALGO_CAP_TILE_IDS | CUBLASLT_ALGO_CAP_STAGES_IDS => return written.host().write(0usize),
        CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS => return answer(&1u64.to_le_bytes(), value, size, written),
        CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT
        | CUBLASLT_ALGO_CAP_POINTER_ARRAY_BATCH_SUPPORT
        | CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT => 1,
        CUBLASLT_ALGO_CAP_POINTER_MODE_MASK => 1 << CUBLAS_POINTER_MODE_HOST | 1 << CUBLAS_POINTER_MODE_DEVICE,
        CUBLASLT_ALGO_CAP_EPILOGUE_MASK => {
            CUBLASLT_EPILOGUE_DEFAULT | CUBLASLT_EPILOGUE_RELU_BIAS | CUBLASLT_EPILOGUE_GELU
        }
        CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES..=CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES => 16,
        _ => 0,
    };
    answer(&number.to_le_bytes(), value, size, written)
}

//! Products with epilogues, and transforms, of matrices that descriptors lay out.

use super::descriptors::{Descriptor, LAYOUT, MATMUL, TRANSFORM, UNSET};
use crate::api::{check_types, new_state, scale_type};
use crate::argument::data_type;
use crate::call::State;
use crate::prelude::*;
use blas::{Activation, Elementwise, Epilogue, Operation};

/// The part of an epilogue's code that asks for a copy of the sums.
const AUXILIARY: u32 = CUBLASLT_EPILOGUE_GELU_AUX ^ CUBLASLT_EPILOGUE_GELU;

/// The handle holds nothing, and may be one of cuBLAS's.
fn start(routine: &'static str, handle: u64, pointer_mode: u32, stream: u64) -> Result<Call> {
    if handle == 0 {
        return Err(Error::NotInitialized);
    }
    if pointer_mode > CUBLAS_POINTER_MODE_DEVICE {
        return Err(Error::missing("a vector as alpha or beta"));
    }
    let state = new_state()?;
    let state = State { queue: state.queue.on(stream), pointer_mode, ..state };
    Ok(Call { routine, handle, state, batches: 1, compute: None })
}

/// The matrix after `op`, and the size of its batch.
fn operand(data: Arg, layout: Arg, op: u32) -> Result<(Matrix, i64)> {
    let layout = LAYOUT.open(layout)?;
    let number = |attribute| layout.number(attribute) as i64;
    let data = data.of(layout.code(CUBLASLT_MATRIX_LAYOUT_TYPE))?.step(number(CUBLASLT_MATRIX_LAYOUT_LD));
    let data = match layout.code(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) {
        CUBLASLT_BATCH_MODE_STRIDED => data.stride(number(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)),
        CUBLASLT_BATCH_MODE_POINTER_ARRAY => data.listed(),
        _ => return Err(Error::missing("a grouped layout")),
    };
    let order = layout.code(CUBLASLT_MATRIX_LAYOUT_ORDER);
    if order > CUBLASLT_ORDER_ROW || number(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) != 0 {
        return Err(Error::missing("a tiled or planar layout"));
    }
    let size = sizes([CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS].map(number))?;
    let matrix = data.matrix_after(Op { transposes: order == CUBLASLT_ORDER_ROW, conjugates: false }, size)?;
    Ok((Op::new(op)?.apply(matrix), (layout.code(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) as i32).into()))
}

/// An operand of a batch of one serves every member.
fn member_of((matrix, count): (Matrix, i64), batches: i64) -> Result<Matrix> {
    ensure(count == batches || count == 1)?;
    Ok(if count == batches { matrix } else { matrix.batched(Batch::Strided(0)) })
}

fn epilogue(description: Descriptor, d: &Matrix) -> Result<Epilogue> {
    let code = description.code(CUBLASLT_MATMUL_DESC_EPILOGUE);
    let activation = match code & !CUBLASLT_EPILOGUE_BIAS {
        0 | CUBLASLT_EPILOGUE_DEFAULT => None,
        CUBLASLT_EPILOGUE_RELU => Some(Activation::Relu),
        CUBLASLT_EPILOGUE_GELU | CUBLASLT_EPILOGUE_GELU_AUX => Some(Activation::Gelu),
        _ => return Err(Error::missing(&format!("epilogue {code}"))),
    };
    supported(code == CUBLASLT_EPILOGUE_DEFAULT || !d.ty.is_complex())?;
    let extra = |[pointer, ty, stride]: [u32; 3], size, leading| -> Result<Matrix> {
        let ty = if description.number(ty) == UNSET { d.ty } else { data_type(description.code(ty))? };
        let batch = Batch::Strided(description.number(stride) as i64);
        Ok(Matrix::new(ty, description.number(pointer), size, [1, leading]).batched(batch))
    };
    let mut epilogue = Epilogue { activation, ..Epilogue::default() };
    if code & CUBLASLT_EPILOGUE_BIAS != 0 {
        let fields = [
            CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE,
            CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE,
        ];
        epilogue.bias = Some(extra(fields, [d.rows, 1], 0)?);
    }
    if code & AUXILIARY != 0 {
        let leading = description.number(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) as i64;
        ensure(leading >= d.rows as i64)?;
        let fields = [
            CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
            CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE,
            CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE,
        ];
        epilogue.before_activation = Some(extra(fields, d.size(), leading)?);
    }
    Ok(epilogue)
}

/// Checks all but the scalars. `operands` are the data and layout of `A` to `D`.
pub(super) fn describe_product(description: Arg, operands: [[Arg; 2]; 4]) -> Result<Product> {
    let (description, [a, b, c, d]) = (MATMUL.open(description)?, operands);
    let (d_matrix, batches) = operand(d[0], d[1], CUBLAS_OP_N)?;
    let input = |data, layout, op| member_of(operand(data, layout, description.code(op))?, batches);
    let c = input(c[0], c[1].if_given().unwrap_or(d[1]), CUBLASLT_MATMUL_DESC_TRANSC)?;
    let (a, b) = (input(a[0], a[1], CUBLASLT_MATMUL_DESC_TRANSA)?, input(b[0], b[1], CUBLASLT_MATMUL_DESC_TRANSB)?);
    let d = d_matrix;
    ensure(a.columns == b.rows && [c.size(), d.size()] == [[a.rows, b.columns]; 2])?;

    let compute = scale_type(description.code(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), a.ty)?;
    let scale = data_type(description.code(CUBLASLT_MATMUL_DESC_SCALE_TYPE))?;
    let scaled = (CUBLASLT_MATMUL_DESC_A_SCALE_POINTER..=CUBLASLT_MATMUL_DESC_AMAX_D_POINTER)
        .any(|pointer| description.number(pointer) != 0);
    if scaled || d.ty == Type::I8 || description.code(CUBLASLT_MATMUL_DESC_FILL_MODE) != CUBLAS_FILL_MODE_FULL {
        return Err(Error::missing("a product with scale factors, 8-bit results or a triangular result"));
    }
    check_types(compute, [a.ty, b.ty, d.ty])?;
    supported(scale == compute && c.ty == d.ty)?;
    let (batches, epilogue) = (sizes([batches])?[0], epilogue(description, &d)?);
    Ok(Product { compute, d, batches, epilogue, ..Product::new(Scalar::ONE, a, b, Scalar::ZERO, c) })
}

pub fn matmul(
    handle: u64,
    description: Arg,
    alpha: Arg,
    a: Arg,
    a_layout: Arg,
    b: Arg,
    b_layout: Arg,
    beta: Arg,
    c: Arg,
    c_layout: Arg,
    d: Arg,
    d_layout: Arg,
    _algorithm: Arg,
    _workspace: Arg,
    _workspace_bytes: u64,
    stream: u64,
) -> Result {
    let pointer_mode = MATMUL.open(description)?.code(CUBLASLT_MATMUL_DESC_POINTER_MODE);
    let call = start("cublasLtMatmul", handle, pointer_mode, stream)?;
    let product = describe_product(description, [[a, a_layout], [b, b_layout], [c, c_layout], [d, d_layout]])?;
    let (alpha, beta) = (call.scalar(alpha.or(product.compute))?, call.scalar(beta.or(product.compute))?);
    Call { batches: product.batches, ..call }.multiply(Product { alpha, beta, ..product })
}

pub fn matrix_transform(
    handle: u64,
    description: Arg,
    alpha: Arg,
    a: Arg,
    a_layout: Arg,
    beta: Arg,
    b: Arg,
    b_layout: Arg,
    c: Arg,
    c_layout: Arg,
    stream: u64,
) -> Result {
    let description = TRANSFORM.open(description)?;
    let pointer_mode = description.code(CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE);
    let call = start("cublasLtMatrixTransform", handle, pointer_mode, stream)?;
    let compute = data_type(description.code(CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE))?;
    let (result, batches) = operand(c, c_layout, CUBLAS_OP_N)?;
    if result.ty == Type::I8 && compute != Type::I32 {
        return Err(Error::missing("rounding to 8-bit integers"));
    }
    let term = |factor: Arg, data: Arg, layout: Arg, op| -> Result<(Scalar, Matrix)> {
        let Some(layout) = layout.if_given() else { return Ok((Scalar::ZERO, result)) };
        let matrix = member_of(operand(data, layout, description.code(op))?, batches)?;
        ensure(matrix.size() == result.size())?;
        Ok((call.scalar(factor.or(compute))?, matrix))
    };
    let (alpha, x) = term(alpha, a, a_layout, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA)?;
    let (beta, y) = term(beta, b, b_layout, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB)?;
    let (operation, batches) = (Operation::Sum { alpha, beta, result }, sizes([batches])?[0]);
    call.launch(Elementwise { compute, batches, ..Elementwise::new(operation, x, y) })
}

//! Descriptors. A program may keep one in its own memory and copy it, so each is plain bytes: a tag, then its fields.

use crate::prelude::*;
use cuda_abi::Ptr;
use parking_lot::Mutex;
use std::collections::BTreeMap;

const TAG_BYTES: usize = 4;
/// Of the largest kind.
const WORDS: usize = 32;
pub(super) const UNSET: u64 = u32::MAX as u64;

pub(super) struct Kind {
    tag: &'static [u8; TAG_BYTES],
    /// Each attribute, with its size and default.
    fields: &'static [(u32, usize, u64)],
}

pub(super) const LAYOUT: Kind = Kind {
    tag: b"SWly",
    fields: &[
        (CUBLASLT_MATRIX_LAYOUT_TYPE, 4, 0),
        (CUBLASLT_MATRIX_LAYOUT_ROWS, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_COLS, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_LD, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_ORDER, 4, 0),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4, 1),
        (CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, 8, 0),
        (CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, 4, 0),
    ],
};

pub(super) const MATMUL: Kind = Kind {
    tag: b"SWmm",
    fields: &[
        (CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, 4, 0),
        (CUBLASLT_MATMUL_DESC_SCALE_TYPE, 4, 0),
        (CUBLASLT_MATMUL_DESC_POINTER_MODE, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSA, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSB, 4, 0),
        (CUBLASLT_MATMUL_DESC_TRANSC, 4, 0),
        (CUBLASLT_MATMUL_DESC_FILL_MODE, 4, CUBLAS_FILL_MODE_FULL as u64),
        (CUBLASLT_MATMUL_DESC_EPILOGUE, 4, CUBLASLT_EPILOGUE_DEFAULT as u64),
        (CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, 8, 0),
        (CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, 4, UNSET),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, 8, 0),
        (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, 4, UNSET),
        (CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, 8, 0),
        (CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 4, 0),
        (CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1, 0),
        (CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, 8, 0),
        (CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, 8, 0),
    ],
};

pub(super) const TRANSFORM: Kind = Kind {
    tag: b"SWtr",
    fields: &[
        (CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE, 4, 0),
        (CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE, 4, 0),
        (CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, 4, 0),
        (CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB, 4, 0),
    ],
};

pub(super) const PREFERENCE: Kind = Kind {
    tag: b"SWpr",
    fields: &[
        (CUBLASLT_MATMUL_PREF_SEARCH_MODE, 4, 0),
        (CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 8, 0),
        (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 4, 7),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 4, 256),
        (CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT, 4, 0),
        (CUBLASLT_MATMUL_PREF_IMPL_MASK, 8, u64::MAX),
    ],
};

/// Its attributes are numbered from 0. All but the first describe choices that our algorithm does not have.
pub(super) const ALGORITHM: Kind = Kind {
    tag: b"SWal",
    fields: &[(0, 4, 0), (1, 4, 0), (2, 4, 1), (3, 4, 0), (4, 4, 0), (5, 4, 0), (6, 4, 0), (7, 2, 0), (8, 2, 0)],
};

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    kind: &'static Kind,
    bytes: Ptr<u8>,
}

impl Kind {
    pub fn open(&'static self, descriptor: Arg) -> Result<Descriptor> {
        ensure(descriptor.host::<[u8; TAG_BYTES]>().read()? == *self.tag)?;
        Ok(Descriptor { kind: self, bytes: descriptor.host() })
    }

    /// `first` holds the values of the first fields.
    fn encode(&self, first: &[u64]) -> Vec<u8> {
        let field = |(index, &(_, size, default)): (usize, &(u32, usize, u64))| {
            first.get(index).unwrap_or(&default).to_le_bytes().into_iter().take(size)
        };
        self.tag.iter().copied().chain(self.fields.iter().enumerate().flat_map(field)).collect()
    }

    pub fn initialize(&self, descriptor: Arg, capacity: u64, first: &[u64]) -> Result {
        let bytes = self.encode(first);
        if bytes.len() as u64 > capacity {
            return Err(Error::AllocationFailed);
        }
        descriptor.host().require()?.write_all_if_wanted(bytes);
        Ok(())
    }

    fn create(&self, descriptor: Arg, first: &[u64]) -> Result {
        descriptor.host().write_with(|| {
            let mut bytes = self.encode(first);
            bytes.resize(8 * WORDS, 0);
            let address = bytes.as_mut_ptr() as u64;
            CREATED.lock().insert(address, bytes);
            Ok(address)
        })
    }
}

/// The descriptors that we allocated, by address.
static CREATED: Mutex<BTreeMap<u64, Vec<u8>>> = Mutex::new(BTreeMap::new());

impl Descriptor {
    fn field(self, attribute: u32) -> Result<(Ptr<u8>, u64)> {
        let index = self.kind.fields.iter().position(|field| field.0 == attribute);
        let index = index.ok_or_else(|| Error::missing(&format!("descriptor attribute {attribute}")))?;
        let offset = TAG_BYTES + self.kind.fields[..index].iter().map(|field| field.1).sum::<usize>();
        Ok((self.bytes.offset(offset as u64), self.kind.fields[index].1 as u64))
    }

    pub fn number(self, attribute: u32) -> u64 {
        let bytes = self.field(attribute).and_then(|(place, size)| Ok(place.slice(size)?)).expect("the kind has it");
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn code(self, attribute: u32) -> u32 {
        self.number(attribute) as u32
    }

    pub fn set(self, attribute: u32, value: Arg, size: u64) -> Result {
        let (place, expected) = self.field(attribute)?;
        ensure(size == expected)?;
        place.write_all_if_wanted(value.host::<u8>().slice(size)?.iter().copied());
        Ok(())
    }

    pub fn get(self, attribute: u32, value: Arg, size: u64, written: Arg) -> Result {
        let (place, expected) = self.field(attribute)?;
        answer(place.slice(expected)?, value, size, written)
    }
}

/// With a size of zero, the caller asks only for the size.
pub(super) fn answer(bytes: &[u8], value: Arg, size: u64, written: Arg) -> Result {
    if size == 0 {
        return written.host().write(bytes.len());
    }
    ensure(size == bytes.len() as u64)?;
    value.host().require()?.write_all_if_wanted(bytes.iter().copied());
    written.host().write_if_wanted(bytes.len());
    Ok(())
}

macro_rules! descriptors {
    ($($create:ident, $init:ident, $destroy:ident, $set:ident, $get:ident: $kind:ident($($field:ident: $type:ty),*);)*) => {$(
        pub fn $create(descriptor: Arg, $($field: $type),*) -> Result {
            $kind.create(descriptor, &[$($field as u64),*])
        }

        pub fn $init(descriptor: Arg, capacity: u64, $($field: $type),*) -> Result {
            $kind.initialize(descriptor, capacity, &[$($field as u64),*])
        }

        pub fn $destroy(descriptor: Arg) -> Result {
            ensure(descriptor.address() == 0 || CREATED.lock().remove(&descriptor.address()).is_some())
        }

        pub fn $set(descriptor: Arg, attribute: u32, value: Arg, size: u64) -> Result {
            $kind.open(descriptor)?.set(attribute, value, size)
        }

        pub fn $get(descriptor: Arg, attribute: u32, value: Arg, size: u64, written: Arg) -> Result {
            $kind.open(descriptor)?.get(attribute, value, size, written)
        }
    )*};
}

descriptors! {
    matrix_layout_create, matrix_layout_init, matrix_layout_destroy,
    matrix_layout_set_attribute, matrix_layout_get_attribute: LAYOUT(ty: u32, rows: u64, columns: u64, leading: i64);

    matmul_desc_create, matmul_desc_init, matmul_desc_destroy,
    matmul_desc_set_attribute, matmul_desc_get_attribute: MATMUL(compute: u32, scale: u32);

    matrix_transform_desc_create, matrix_transform_desc_init, matrix_transform_desc_destroy,
    matrix_transform_desc_set_attribute, matrix_transform_desc_get_attribute: TRANSFORM(scale: u32);

    matmul_preference_create, matmul_preference_init, matmul_preference_destroy,
    matmul_preference_set_attribute, matmul_preference_get_attribute: PREFERENCE();
}

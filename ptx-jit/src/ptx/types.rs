//! PTX's types.

use crate::ir;

macro_rules! types {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Ty {
            $($variant,)*
        }

        impl Ty {
            pub fn parse(word: &str) -> Option<Self> {
                match word {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

types! {
    Pred "pred" 1,
    B8 "b8" 8, B16 "b16" 16, B32 "b32" 32, B64 "b64" 64, B128 "b128" 128,
    U8 "u8" 8, U16 "u16" 16, U32 "u32" 32, U64 "u64" 64, U16x2 "u16x2" 32,
    S8 "s8" 8, S16 "s16" 16, S32 "s32" 32, S64 "s64" 64, S16x2 "s16x2" 32,
    F16 "f16" 16, F16x2 "f16x2" 32, Bf16 "bf16" 16, Bf16x2 "bf16x2" 32,
    F32 "f32" 32, F32x2 "f32x2" 64, F64 "f64" 64, Tf32 "tf32" 32,
    E4m3x2 "e4m3x2" 16, E5m2x2 "e5m2x2" 16, E2m3x2 "e2m3x2" 16, E3m2x2 "e3m2x2" 16, E2m1x2 "e2m1x2" 8,
    Ue8m0x2 "ue8m0x2" 16,
}

impl Ty {
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn is_half(self) -> bool {
        matches!(self.element(), Self::F16 | Self::Bf16)
    }

    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self.element(), Self::F32 | Self::F64)
    }

    /// One of the two parts of a packed type, or else the type itself.
    pub fn element(self) -> Self {
        match self {
            Self::U16x2 => Self::U16,
            Self::S16x2 => Self::S16,
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            Self::F32x2 => Self::F32,
            other => other,
        }
    }

    /// The untyped type of 8, 16, 32 or 64 bits.
    pub fn of_bits(bits: u32) -> Self {
        match bits {
            ..=8 => Self::B8,
            9..=16 => Self::B16,
            17..=32 => Self::B32,
            _ => Self::B64,
        }
    }

    /// What holds a value of this type, or each half of a `.b128`.
    pub fn ir(self) -> ir::Type {
        match self.bits() {
            1 => ir::Type::B1,
            2..=32 => ir::Type::B32,
            _ => ir::Type::B64,
        }
    }
}

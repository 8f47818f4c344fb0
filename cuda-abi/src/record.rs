//! What the generated structs and unions expand to. Each is checked against the size that the C compiler gave it.

macro_rules! plain_data {
    ($name:ident, $size:literal, $($field:ident)*) => {
        impl $name {
            pub const OFFSETS: &[usize] = &[$(std::mem::offset_of!($name, $field)),*];
        }

        const _: () = assert!(size_of::<$name>() == $size);

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: the members are numbers, pointers and optional functions, for which zero is valid.
                unsafe { std::mem::zeroed() }
            }
        }
    };
}

macro_rules! c_struct {
    ($name:ident, $size:literal, $align:literal, $($field:ident: $type:ty),*) => {
        #[derive(Clone, Copy)]
        #[repr(C, align($align))]
        pub struct $name {
            $(pub $field: $type),*
        }
        plain_data!($name, $size, $($field)*);
    };
}

macro_rules! c_union {
    ($name:ident, $size:literal, $align:literal, $($field:ident: $type:ty),*) => {
        #[derive(Clone, Copy)]
        #[repr(C, align($align))]
        pub union $name {
            $(pub $field: $type),*
        }
        plain_data!($name, $size, $($field)*);

        impl $name {$(
            pub fn $field(&self) -> $type {
                // SAFETY: every member is plain data, and the C caller vouches for the one that its tag names.
                unsafe { self.$field }
            }
        )*}
    };
}

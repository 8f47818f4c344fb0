//! What the front end refuses for its size. `docs/ptx.md` lists these.

use super::Result;
use crate::{Error, ErrorKind};

pub struct Limit {
    what: &'static str,
    pub most: u64,
}

pub const NESTING: Limit = Limit { what: "the depth of nested braces or expressions", most: 100 };
pub const REGISTERS_IN_RANGE: Limit = Limit { what: "the length of a register range", most: 1 << 24 };
pub const OPERANDS: Limit = Limit { what: "the number of an instruction's operands or modifiers", most: 32 };
pub const OPERATIONS: Limit = Limit { what: "the number of operations in a kernel and its callees", most: 1 << 23 };
pub const VARIABLE_BYTES: Limit = Limit { what: "the size of a variable", most: 1 << 40 };
pub const ALIGNMENT: Limit = Limit { what: "an alignment", most: 1 << 23 };
pub const PARAMETER_BYTES: Limit = Limit { what: "the size of a function's parameters", most: 32764 };
pub const SHARED_BYTES: Limit = Limit { what: "the size of static shared memory", most: 1 << 20 };
pub const LOCAL_BYTES: Limit = Limit { what: "the size of a function's local memory", most: 512 << 10 };

impl Limit {
    pub fn check(&self, amount: u64) -> Result<u64> {
        if amount > self.most {
            return Err(Error::new(ErrorKind::Limit, format!("{} exceeds the limit of {}", self.what, self.most)));
        }
        Ok(amount)
    }
}

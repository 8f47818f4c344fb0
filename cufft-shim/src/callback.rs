//! Callbacks in LTO-IR. A kernel calls the one that loads to fill a scratch array before the transform, and another
//! gives the one that stores the elements of a scratch array after it.

use crate::lines::{Array, Axis};
use crate::plan::Shape;
use crate::{Error, Result};
use native_tasks::{Module, Queue};

const BLOCK: u64 = 256;

/// As the program gave it.
pub struct Source {
    /// A `cufftXtCallbackType`.
    kind: u32,
    name: Option<String>,
    code: Vec<u8>,
    info: u64,
}

impl Source {
    pub fn new(kind: u32, name: Option<String>, code: &[u8], info: u64) -> Result<Self> {
        Error::InvalidType.unless(kind < 8)?;
        let is_identifier = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        Error::InvalidValue.unless(!code.is_empty() && name.as_deref().is_none_or(is_identifier))?;
        Ok(Self { kind, name: name.filter(|name| !name.is_empty()), code: code.into(), info })
    }

    /// 0 for the input and 1 for the output.
    pub fn side(&self) -> usize {
        self.kind as usize / 4
    }

    fn is_real(&self) -> bool {
        self.kind & 2 != 0
    }

    fn is_double(&self) -> bool {
        self.kind & 1 != 0
    }

    /// As C++ mangles it.
    fn symbol(&self) -> String {
        let ty = self.kind as usize % 4;
        let ending = ["Complex", "DoubleComplex", "Real", "DoubleReal"][ty];
        let default = format!("cufftJITCallback{}{ending}", ["Load", "Store"][self.side()]);
        let (name, value) = (self.name.as_ref().unwrap_or(&default), ["6float2", "7double2", "f", "d"][ty]);
        format!("_Z{}{name}Pvy{}S_S_", name.len(), ["", value][self.side()])
    }

    fn kernel(&self) -> String {
        let (part, bytes) = if self.is_double() { ("b64", 8) } else { ("b32", 4) };
        let (vector, value, bytes) = if self.is_real() { ("", "re", bytes) } else { (".v2", "{re, im}", 2 * bytes) };
        let declaration = match self.is_real() {
            true => format!(".param .{part} value"),
            false => format!(".param .align {bytes} .b8 value[{bytes}]"),
        };
        let [from_scratch, to_argument, from_result, to_scratch] = [
            format!("ld.global{vector}.{part} {value}, [address];"),
            format!("st.param{vector}.{part} [value], {value};"),
            format!("ld.param{vector}.{part} {value}, [value];"),
            format!("st.global{vector}.{part} [address], {value};"),
        ];
        let (result, argument, call) = match self.side() {
            0 => ("(VALUE)", "", format!("call (value), NAME, (a0, a1, a2, a3);\n{from_result}\n{to_scratch}")),
            _ => ("", "VALUE,", format!("{from_scratch}\n{to_argument}\ncall NAME, (a0, a1, value, a2, a3);")),
        };
        let fillings = [
            ("RESULT", result),
            ("ARGUMENT", argument),
            ("CALL", &call),
            ("VALUE", &declaration),
            ("PART", part),
            ("BYTES", &bytes.to_string()),
            ("NAME", &self.symbol()),
        ];
        fillings.iter().fold(include_str!("callback.ptx").into(), |text, (gap, filling)| text.replace(gap, filling))
    }
}

pub struct Callback {
    module: Module,
    info: u64,
}

impl Callback {
    pub fn new(source: &Source, shape: &Shape, queue: Queue) -> Result<Self> {
        Error::InvalidType
            .unless((source.is_real(), source.is_double()) == (shape.is_real(source.side()), shape.double))?;
        let Array { element, axes, .. } = shape.array(source.side(), 0, true);
        let elements = 1 + axes.iter().map(|axis| (axis.size - 1) * axis.step).sum::<usize>();
        let cubin = crate::link::link(&source.code, &source.kernel())?;
        let module = Module::new(queue, &cubin, c"each_element", (elements * element) as u64);
        Ok(Self { module: module.map_err(|_| Error::AllocationFailed)?, info: source.info })
    }

    /// An array with the layout of the program's.
    pub fn scratch(&self) -> u64 {
        self.module.scratch
    }

    pub fn launch(&self, queue: Queue, array: &Array) -> Result {
        // Axes that follow on from each other are joined, since the kernel divides once for each.
        let mut axes = Vec::<Axis>::new();
        for axis in array.axes.iter().rev() {
            match axes.last_mut().filter(|inner| inner.size * inner.step == axis.step) {
                Some(inner) => inner.size *= axis.size,
                None => axes.push(*axis),
            }
        }
        let count = axes.iter().map(|axis| axis.size as u64).product();
        let mut words = vec![array.address, self.scratch(), self.info, count];
        words.extend(axes.iter().flat_map(|axis| [axis.size as u64, axis.step as u64]));
        words.resize(12, 0);
        let blocks = u32::try_from(count.div_ceil(BLOCK)).map_err(|_| Error::ExecutionFailed)?;
        self.module.launch(queue, [blocks, BLOCK as u32], &words).map_err(|_| Error::ExecutionFailed)
    }
}

//! Poisson numbers: from a square histogram (Marsaglia, Tsang and Wang 2004), or for large means from normal ones.

use crate::{Error, Result};
use native_tasks::Queue;
use parking_lot::Mutex;
use std::sync::Arc;

const LARGEST_MEAN: f64 = 400_000.0;
const SMALLEST_NORMAL_MEAN: f64 = 2000.0;
const METHOD_HISTOGRAM: u64 = 5;
const METHOD_NORMAL: u64 = 7;

#[derive(Clone)]
pub struct Poisson {
    pub mean: f64,
    pub table: Option<Arc<Histogram>>,
}

impl Poisson {
    pub fn new(mean: f64) -> Result<Self> {
        static LATEST: Mutex<Option<Poisson>> = Mutex::new(None);
        Error::OUT_OF_RANGE.unless(mean > 0.0 && mean <= LARGEST_MEAN)?;
        let mut latest = LATEST.lock();
        latest.take_if(|latest| latest.mean != mean);
        let new = || Self { mean, table: (mean < SMALLEST_NORMAL_MEAN).then(|| Histogram::new(mean).into()) };
        Ok(latest.get_or_insert_with(new).clone())
    }
}

/// The range from 0 to 1 in equal cells, one for each value. Above its limit, a cell stands for another value.
pub struct Histogram {
    least: u32,
    limits: Vec<f64>,
    aliases: Vec<u32>,
}

impl Histogram {
    /// The order in which cells are filled decides which word gives which number, so it is cuRAND's.
    fn new(mean: f64) -> Self {
        let chance = |value: u32| (f64::from(value) * mean.ln() - mean - libm::lgamma(f64::from(value + 1))).exp();
        let least = (0..).find(|&value| chance(value) > 0.0).unwrap_or_default();
        let mut left: Vec<_> = (least..).map(chance).take_while(|&chance| chance > 0.0).collect();
        let (count, width) = (left.len(), 1.0 / left.len() as f64);
        let mut limits: Vec<_> = (1..=count).map(|cell| cell as f64 * width).collect();
        let mut aliases: Vec<_> = (0..count as u32).collect();
        let mut donors: Vec<_> = (0..count).filter(|&cell| left[cell] >= width).collect();
        let mut progress = true;
        while std::mem::take(&mut progress) {
            for cell in 0..count {
                let is_short = left[cell] < width && aliases[cell] == cell as u32;
                let Some(&donor) = donors.last().filter(|_| is_short) else { continue };
                (limits[cell], aliases[cell], progress) = (cell as f64 * width + left[cell], donor as u32, true);
                left[donor] -= width - left[cell];
                donors.pop_if(|_| left[donor] < width);
            }
        }
        Self { least, limits, aliases }
    }

    pub fn pick(&self, word: u32) -> u32 {
        let place = (f64::from(word) + 1.0) / (1u64 << 32) as f64;
        let cell = ((self.limits.len() as f64 * place) as usize).min(self.limits.len() - 1);
        self.least + if place < self.limits[cell] { cell as u32 } else { self.aliases[cell] }
    }
}

static UPLOADED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Puts a distribution in device memory, as the three records that the device API's `curand_discrete` reads.
pub fn upload(mean: f64) -> Result<u64> {
    const WORDS_OF_RECORDS: [u64; 3] = [6, 4, 5];
    let Poisson { table, .. } = Poisson::new(mean)?;
    let (least, limits, aliases) = table.as_ref().map_or((0, &[][..], &[][..]), |t| (t.least, &t.limits, &t.aliases));
    let count = limits.len() as u64;
    let bytes = 8 * WORDS_OF_RECORDS.iter().sum::<u64>() + 12 * count;
    let queue = Queue::new().map_err(|_| Error::INITIALIZATION_FAILED)?;
    let address = queue.allocate(bytes).map_err(|_| Error::ALLOCATION_FAILED)?;

    let mut end = address;
    let [shifted, histogram, arrays] = WORDS_OF_RECORDS.map(|words| {
        end += 8 * words;
        end
    });
    let method = if table.is_some() { METHOD_HISTOGRAM } else { METHOD_NORMAL };
    let records: [&[u64]; 3] = [
        &[0, shifted, 0, mean.sqrt().to_bits(), mean.to_bits(), method],
        &[histogram, 0, u64::from(least) | count << 32, 0],
        &[arrays, 0, arrays + 8 * count, 0, 0],
    ];
    let image: Vec<u8> =
        [bytemuck::cast_slice(&records.concat()), bytemuck::cast_slice(limits), bytemuck::cast_slice(aliases)].concat();
    queue
        .copy([image.as_ptr() as u64, bytes], [address, bytes], [bytes, 1], true)
        .map_err(|_| Error::LAUNCH_FAILURE)?;
    UPLOADED.lock().push(address);
    Ok(address)
}

pub fn free(address: u64) -> Result {
    Error::NOT_INITIALIZED.unless(UPLOADED.lock().extract_if(.., |other| *other == address).count() > 0)?;
    Queue::new().and_then(|queue| queue.free(address)).map_err(|_| Error::LAUNCH_FAILURE)
}

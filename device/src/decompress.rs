//! Batches of LZ4 blocks, which a GPU's decompression engine would unpack.

use crate::schedule::Pieces;
use crate::{Context, Error, Result};
use std::ops::Range;
use std::sync::Arc;

struct Block {
    source: Range<u64>,
    /// As far as the output may go.
    destination: Range<u64>,
    size_address: u64,
}

pub struct Decompression {
    context: Arc<Context>,
    blocks: Vec<Block>,
}

impl Decompression {
    pub const MAX_BYTES: u64 = 4 << 20;

    pub fn new(context: Arc<Context>) -> Self {
        Self { context, blocks: Vec::new() }
    }

    /// The size of the output is stored as a 32-bit word at `size_address`.
    pub fn add(&mut self, source: u64, size: u64, destination: u64, size_address: u64) -> Result {
        let room = |address| {
            Ok::<_, Error>(self.context.machine.memory.find(address).ok_or(Error::InvalidValue)?.range().end - address)
        };
        let destination = destination..destination + room(destination)?.min(Self::MAX_BYTES);
        Error::InvalidValue.unless(size <= room(source)?.min(Self::MAX_BYTES) && room(size_address)? >= 4)?;
        self.blocks.push(Block { source: source..source + size, destination, size_address });
        Ok(())
    }
}

impl Pieces for Decompression {
    fn count(&self) -> u64 {
        self.blocks.len() as u64
    }

    fn run(&self, pieces: Range<u64>, _slot: u32) {
        // The decoder writes past the end of its output, where another block's may lie.
        let mut output = vec![0; Self::MAX_BYTES as usize];
        for Block { source, destination, size_address } in &self.blocks[pieces.start as usize..pieces.end as usize] {
            // SAFETY: the range was found inside an allocation.
            let input =
                unsafe { std::slice::from_raw_parts(source.start as *const u8, (source.end - source.start) as usize) };
            let room = (destination.end - destination.start) as usize;
            let Ok(size) = lz4_flex::block::decompress_into(input, &mut output[..room]) else {
                self.context
                    .set_fault(Error::LaunchFailed.because("an LZ4 block is damaged, or larger than its destination"));
                return;
            };
            // SAFETY: both places were found to have this much room.
            unsafe {
                output.as_ptr().copy_to(destination.start as *mut u8, size);
                (*size_address as *mut u32).write_unaligned(size as u32);
            }
        }
    }
}

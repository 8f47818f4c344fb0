//! The implemented functions, grouped as CUDA's manual groups them.

mod attributes;
mod contexts;
mod copies;
mod devices;
mod entry;
mod events;
mod functions;
mod launches;
mod linking;
mod memory;
mod modules;
mod streams;

pub use attributes::*;
pub use contexts::*;
pub use copies::*;
pub use devices::*;
pub use entry::*;
pub use events::*;
pub use functions::*;
pub use launches::*;
pub use linking::*;
pub use memory::*;
pub use modules::*;
pub use streams::*;

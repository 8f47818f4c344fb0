//! The implemented functions.

mod arrays;
mod copies;
mod devices;
mod forwarded;
mod functions;
mod graphs;
mod memory;
mod properties;
mod streams;
mod textures;

pub use arrays::*;
pub use copies::*;
pub use devices::*;
pub use forwarded::*;
pub use functions::*;
pub use graphs::*;
pub use memory::*;
pub use properties::*;
pub use streams::*;
pub use textures::*;

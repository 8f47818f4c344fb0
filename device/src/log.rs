//! Writes what `SOFTWARP_LOG` asks for to standard error.

use crate::report;
use std::io::Write;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// The stock layer keeps a thread-local buffer, which is gone by the time that a program's exit handlers call us.
struct Lines;

impl<S: tracing::Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut line = format!("{} {}: ", event.metadata().level(), event.metadata().target());
        if DefaultFields::new().format_fields(Writer::new(&mut line), event).is_ok() {
            let _ = std::io::stderr().write_all((line + "\n").as_bytes());
        }
    }
}

pub fn start(filter: Targets) {
    if let Err(error) = tracing_subscriber::registry().with(Lines).with(filter).try_init() {
        report(&format!("SOFTWARP_LOG has no effect: {error}"));
    }
}

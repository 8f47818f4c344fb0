//! Compiles one kernel and prints its IR, with shapes, its warp form, and the time that each pass took.
//!
//! Usage: `cargo run -p ptx-jit --example dump FILE.ptx NAME-PART X,Y,Z [avx2] [large] [code=FILE]`

use ptx_jit::{Engine, Module, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_ansi(false).without_time().init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, part, block, flags @ ..] = &arguments[..] else {
        return Err("usage: dump FILE.ptx NAME-PART X,Y,Z [avx2] [large] [code=FILE]".into());
    };
    let sizes = block.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let module = Module::new(vec![std::fs::read_to_string(file)?])?;
    let name = module.kernel_names().find(|name| name.contains(part)).ok_or("no kernel has such a name")?;
    let program = module.kernel(name)?.prepare(&Options {
        engine: if has("avx2") { Engine::Avx2 } else { Engine::Jit },
        block: [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)),
        has_margins: true,
        largest_buffer: if has("large") { 1 << 40 } else { 1 << 30 },
    })?;
    if let Some(path) = flags.iter().find_map(|flag| flag.strip_prefix("code=")) {
        std::fs::write(path, program.machine_code())?;
    }
    Ok(())
}

//! `softwarp info`.

use crate::installation::Installation;
use crate::options::DeviceOptions;
use indicatif::HumanBytes;
use std::process::ExitCode;

pub fn info(options: &DeviceOptions) -> anyhow::Result<ExitCode> {
    let settings = options.settings()?;
    device::settings::unknown_variables().for_each(|message| device::report(&message));
    let libraries = match Installation::find() {
        Ok(Installation { folder, sonames }) => format!("{} in {}", sonames.join(", "), folder.display()),
        Err(error) => format!("none: {error}"),
    };
    let describe_cache =
        |cache: &ptx_jit::Cache| format!("{}, up to {}", cache.folder.display(), HumanBytes(cache.max_bytes));
    let rows = [
        ("Softwarp", env!("CARGO_PKG_VERSION").to_string()),
        ("Devices", format!("{}, of which {} visible", settings.devices, settings.visible_devices.len())),
        ("Compute capability", format!("{}.{}", settings.architecture / 10, settings.architecture % 10)),
        ("Memory per device", HumanBytes(settings.memory).to_string()),
        ("Worker threads", settings.threads.to_string()),
        ("Engine", settings.engine.describe().to_string()),
        ("Kernel cache", settings.cache.as_ref().map_or("off".into(), describe_cache)),
        ("Libraries", libraries),
    ];
    crate::print(&rows.map(|(name, value)| format!("{name:20}{value}\n")).concat())?;
    Ok(ExitCode::SUCCESS)
}

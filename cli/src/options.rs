//! The options that stand for environment variables. The device validates them, as it does the variables.

use device::settings::Settings;
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct DeviceOptions {
    /// Worker threads [SOFTWARP_THREADS; default: the CPUs that affinity and cgroup allow]
    #[arg(long, value_name = "N")]
    threads: Option<String>,
    /// Devices to offer [SOFTWARP_DEVICES; default: 1]
    #[arg(long, value_name = "N")]
    devices: Option<String>,
    /// Memory of each device, such as 8G [SOFTWARP_MEMORY]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// The compute capability to report [SOFTWARP_ARCH; default: 8.0]
    #[arg(long, value_name = "X.Y")]
    arch: Option<String>,
    /// jit, avx2 or interpreter [SOFTWARP_ENGINE; default: jit]
    #[arg(long)]
    engine: Option<String>,
    /// What to log, such as debug or api=trace [SOFTWARP_LOG]
    #[arg(long, value_name = "FILTER")]
    log: Option<String>,
}

impl DeviceOptions {
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("SOFTWARP_THREADS", &self.threads),
            ("SOFTWARP_DEVICES", &self.devices),
            ("SOFTWARP_MEMORY", &self.memory),
            ("SOFTWARP_ARCH", &self.arch),
            ("SOFTWARP_ENGINE", &self.engine),
            ("SOFTWARP_LOG", &self.log),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    /// What a program would get from the environment with these options on top.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        self.settings_with(&[])
    }

    pub fn settings_with(&self, more: &[(&str, OsString)]) -> anyhow::Result<Settings> {
        let variable = |name: &str| {
            let mut given = self.variables().map(|(option, value)| (option, value.into())).chain(more.iter().cloned());
            let value =
                given.find(|&(option, _)| option == name).map(|(_, value)| value).or_else(|| std::env::var_os(name));
            value.map(|value| value.to_string_lossy().into_owned())
        };
        Settings::read(&variable).map_err(anyhow::Error::msg)
    }
}

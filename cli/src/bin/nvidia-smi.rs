//! `nvidia-smi`, for scripts that probe for a GPU. See `docs/devices.md`.

use anyhow::{Context, bail, ensure};
use clap::Parser;
use device::attributes::{DRIVER_RELEASE, DRIVER_VERSION, NAME, bus_id};
use device::settings::{Settings, uuid_text};
use std::io::Write;
use std::process::ExitCode;

/// Lists Softwarp's devices, which are made of this machine's CPU cores.
#[derive(Parser)]
#[command(name = "nvidia-smi")]
struct Arguments {
    /// List each device on a line
    #[arg(short = 'L', long)]
    list_gpus: bool,
    /// List each device's fields
    #[arg(short, long)]
    query: bool,
    /// Only these devices: indices, UUIDs or PCI bus ids
    #[arg(short, long, value_delimiter = ',')]
    id: Vec<String>,
    /// Print these fields, such as name,memory.total
    #[arg(long, value_delimiter = ',', value_name = "FIELDS", requires = "format")]
    query_gpu: Vec<String>,
    /// Print these fields of other processes on the devices, of which there are none
    #[arg(long, value_delimiter = ',', value_name = "FIELDS", requires = "format")]
    query_compute_apps: Vec<String>,
    #[arg(long, value_delimiter = ',', value_parser = ["csv", "noheader", "nounits"])]
    format: Vec<String>,
    /// Print the versions
    #[arg(long)]
    version: bool,
}

const FIELDS: [&str; 12] = [
    "index",
    "name",
    "uuid",
    "pci.bus_id",
    "count",
    "driver_version",
    "compute_cap",
    "compute_mode",
    "memory.total",
    "memory.reserved",
    "memory.used",
    "memory.free",
];

/// The groups of fields for sensors and features that only a GPU has, with their units.
const ABSENT: [(&str, &str); 22] = [
    ("utilization", "%"),
    ("fan", "%"),
    ("power", "W"),
    ("enforced", "W"),
    ("clocks", "MHz"),
    ("temperature", ""),
    ("pstate", ""),
    ("serial", ""),
    ("pci", ""),
    ("pcie", ""),
    ("ecc", ""),
    ("mig", ""),
    ("encoder", ""),
    ("inforom", ""),
    ("vbios_version", ""),
    ("persistence_mode", ""),
    ("display_mode", ""),
    ("display_active", ""),
    ("accounting", ""),
    ("driver_model", ""),
    ("clocks_throttle_reasons", ""),
    ("clocks_event_reasons", ""),
];

/// The name under which a field is printed.
fn plain_name(field: &str) -> &str {
    match field.trim() {
        "gpu_bus_id" => "pci.bus_id",
        field => field.strip_prefix("gpu_").unwrap_or(field),
    }
}

/// The value, if the device has one, and its unit.
fn field(name: &str, index: usize, settings: &Settings) -> anyhow::Result<(Option<String>, &'static str)> {
    let value = match name {
        "index" => index.to_string(),
        "name" => NAME.into(),
        "uuid" => uuid_text(index),
        "pci.bus_id" => bus_id(index),
        "count" => settings.devices.to_string(),
        "driver_version" => DRIVER_RELEASE.into(),
        "compute_cap" => format!("{}.{}", settings.architecture / 10, settings.architecture % 10),
        "compute_mode" => "Default".into(),
        "timestamp" => jiff::Zoned::now().strftime("%Y/%m/%d %H:%M:%S%.3f").to_string(),
        // Each process has its devices to itself.
        "memory.total" | "memory.free" => return Ok((Some((settings.memory >> 20).to_string()), "MiB")),
        "memory.used" | "memory.reserved" => return Ok((Some("0".into()), "MiB")),
        _ => match ABSENT.iter().find(|(group, _)| name.split('.').next() == Some(group)) {
            Some((_, unit)) => return Ok((None, unit)),
            None => bail!("Field {name:?} is not a valid field to query. There are: {}, timestamp", FIELDS.join(", ")),
        },
    };
    Ok((Some(value), ""))
}

fn cell(name: &str, index: usize, settings: &Settings, units: bool) -> anyhow::Result<String> {
    Ok(match field(name, index, settings)? {
        (None, _) => "[N/A]".into(),
        (Some(value), unit) if units && !unit.is_empty() => format!("{value} {unit}"),
        (Some(value), _) => value,
    })
}

fn csv(arguments: &Arguments, devices: &[usize], settings: &Settings) -> anyhow::Result<Vec<String>> {
    let has = |option: &str| arguments.format.iter().any(|given| given == option);
    ensure!(has("csv"), "--format must include csv");
    let names = || arguments.query_gpu.iter().map(|field| plain_name(field));
    let heading = |name| {
        field(name, 0, settings).map(|(_, unit)| if unit.is_empty() { name.into() } else { format!("{name} [{unit}]") })
    };
    let mut rows = vec![
        names()
            .map(heading)
            .chain(arguments.query_compute_apps.iter().cloned().map(Ok))
            .collect::<Result<Vec<_>, _>>()?,
    ];
    for &index in devices.iter().filter(|_| !arguments.query_gpu.is_empty()) {
        rows.push(names().map(|name| cell(name, index, settings, !has("nounits"))).collect::<Result<_, _>>()?);
    }
    Ok(rows.iter().skip(has("noheader").into()).map(|row| row.join(", ")).collect())
}

fn table(devices: &[usize], settings: &Settings, cuda: &str) -> Vec<String> {
    let (rule, row) = (format!("+{}+", "-".repeat(89)), |text: String| format!("| {text:87} |"));
    let columns = |[index, name, bus, memory, load]: [&str; 5]| {
        row(format!("{index:>3}  {name:24}{bus:20}{memory:>26}{load:>12}"))
    };
    let memory = format!("0MiB / {}MiB", settings.memory >> 20);
    let title = format!("NVIDIA-SMI {DRIVER_RELEASE:18} Driver Version: {DRIVER_RELEASE:14} CUDA Version: {cuda}");
    let mut lines = vec![
        rule.clone(),
        row(title),
        rule.clone(),
        columns(["GPU", "Name", "Bus-Id", "Memory-Usage", "GPU-Util"]),
        rule.clone(),
    ];
    lines.extend(devices.iter().map(|&index| columns([&index.to_string(), NAME, &bus_id(index), &memory, "N/A"])));
    let note = format!(
        "Softwarp {}: there is no GPU. Kernels run on {} CPU threads.",
        env!("CARGO_PKG_VERSION"),
        settings.threads
    );
    lines.extend([rule.clone(), row(note), rule]);
    lines
}

fn lines(arguments: &Arguments) -> anyhow::Result<Vec<String>> {
    let settings = Settings::from_environment().map_err(anyhow::Error::msg)?;
    let all = 0..settings.devices;
    let find = |id: &String| {
        let names = |index: usize| [index.to_string(), uuid_text(index), bus_id(index), bus_id(index)[4..].into()];
        all.clone()
            .find(|&index| names(index).contains(id))
            .with_context(|| format!("No devices were found for {id:?}"))
    };
    let devices: Vec<_> = if arguments.id.is_empty() {
        all.clone().collect()
    } else {
        arguments.id.iter().map(find).collect::<Result<_, _>>()?
    };
    let cuda = format!("{}.{}", DRIVER_VERSION / 1000, DRIVER_VERSION % 1000 / 10);
    let versions =
        [("Softwarp Version", env!("CARGO_PKG_VERSION")), ("Driver Version", DRIVER_RELEASE), ("CUDA Version", &cuda)];
    let mut lines = versions.map(|(name, value)| format!("{name:24}: {value}")).to_vec();
    if arguments.list_gpus {
        lines = devices.iter().map(|&index| format!("GPU {index}: {NAME} (UUID: {})", uuid_text(index))).collect();
    } else if !arguments.format.is_empty() {
        lines = csv(arguments, &devices, &settings)?;
    } else if arguments.query {
        for &index in &devices {
            lines.push(format!("GPU {}", bus_id(index)));
            for name in FIELDS {
                lines.push(format!("    {name:20}: {}", cell(name, index, &settings, true)?));
            }
        }
    } else if !arguments.version {
        lines = table(&devices, &settings, &cuda);
    }
    Ok(lines)
}

fn main() -> ExitCode {
    match lines(&Arguments::parse()) {
        // A reader that has seen enough, such as `head`, is no error.
        Ok(lines) => _ = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}")),
        Err(error) => {
            eprintln!("nvidia-smi: {error}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

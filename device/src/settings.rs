//! Every environment variable, read and validated in one place. `docs/settings.md` describes them.

use crate::host;
use ptx_jit::{Cache, CheckKind, Engine, Tools};
use std::path::PathBuf;
use std::str::FromStr;
use tracing_subscriber::filter::Targets;

pub const MAX_DEVICES: usize = 16;
const MAX_THREADS: usize = 1024;
const CACHE_BYTES: u64 = 1 << 30;
const MIN_MEMORY: u64 = 1 << 20;
const MAX_MEMORY: u64 = 1 << 40;
const VARIABLES: &[&str] = &[
    "THREADS", "DEVICES", "MEMORY", "ARCH", "ENGINE", "LOG", "CHECK", "SHUFFLE", "REPORT", "PROFILE", "DEBUG", "TRACE",
    "PERF_MAP",
];
/// Set by the `softwarp` command and by the repository's scripts.
const INTERNAL_VARIABLES: &[&str] = &["JOURNAL", "DIST", "TOOLCHAIN"];
const ARCHITECTURES: [u32; 17] = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120, 121];

#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: usize,
    /// Before `CUDA_VISIBLE_DEVICES` hides any.
    pub devices: usize,
    /// For each ordinal, the device that it stands for.
    pub visible_devices: Vec<usize>,
    /// Bytes per device.
    pub memory: u64,
    /// 80 for compute capability 8.0.
    pub architecture: u32,
    pub engine: Engine,
    pub log: Option<Targets>,
    pub launch_blocking: bool,
    pub cache: Option<Cache>,
    pub perf_map: bool,
    pub checks: Vec<CheckKind>,
    /// For the checker's findings, as JSON.
    pub report: Option<PathBuf>,
    /// Where `softwarp run` collects the findings of all processes.
    pub journal: Option<PathBuf>,
    pub shuffle: Option<u64>,
    pub debug: bool,
    pub profile: Option<PathBuf>,
}

impl Settings {
    /// The error is one line that names the variable and what it takes.
    pub fn from_environment() -> Result<Self, String> {
        Self::read(&|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    pub fn tools(&self) -> Tools {
        let [memory, init, race, sync, _] = CheckKind::ALL.map(|kind| self.checks.contains(&kind));
        Tools { memory, init, race, sync, debug: self.debug, shuffle: self.shuffle }
    }

    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let source = Source(variable);
        let count = |name, most: usize| {
            let parse = |text: &str| text.parse().ok().filter(|count| (1..=most).contains(count));
            source.get(name, &format!("a number from 1 to {most}"), parse)
        };
        let devices = count("SOFTWARP_DEVICES", MAX_DEVICES)?.unwrap_or(1);
        let threads = count("SOFTWARP_THREADS", MAX_THREADS)?;
        let memory = source.get("SOFTWARP_MEMORY", "a size from 1M to 1T, such as 8G", parse_memory)?;
        let architectures = ARCHITECTURES.map(|number| format!("{}.{}", number / 10, number % 10)).join(", ");
        let architecture = source.get("SOFTWARP_ARCH", &format!("one of {architectures}"), parse_architecture)?;
        let visible = variable("CUDA_VISIBLE_DEVICES");
        let kinds = "all, or a list of memory, init, race, sync and leak";
        let debug = source.get("SOFTWARP_DEBUG", "0 or 1", parse_switch)?.unwrap_or(false);
        // Each library reads this for itself, since calls are traced from before the device starts.
        source.get("SOFTWARP_TRACE", "0 or 1", parse_switch)?;
        // The debugger follows one worker.
        let threads = if debug { Some(1) } else { threads };
        let path = |name| variable(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(Self {
            checks: source.get("SOFTWARP_CHECK", kinds, parse_checks)?.unwrap_or_default(),
            report: path("SOFTWARP_REPORT"),
            journal: path("SOFTWARP_JOURNAL"),
            shuffle: source.get("SOFTWARP_SHUFFLE", "a whole number", |text| text.parse().ok())?,
            debug,
            profile: path("SOFTWARP_PROFILE"),
            threads: threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            devices,
            visible_devices: visible.map_or_else(|| (0..devices).collect(), |list| parse_visible(&list, devices)),
            memory: memory.unwrap_or_else(|| default_memory(devices)),
            architecture: architecture.unwrap_or(80),
            engine: source.get("SOFTWARP_ENGINE", "jit, avx2 or interpreter", parse_engine)?.unwrap_or_default(),
            log: source
                .get("SOFTWARP_LOG", "a filter such as debug or api=trace", |text| Targets::from_str(text).ok())?,
            launch_blocking: source.switch("CUDA_LAUNCH_BLOCKING"),
            cache: source.cache(),
            perf_map: source
                .get("SOFTWARP_PERF_MAP", "0 or 1", |text| ["0", "1"].contains(&text).then(|| text == "1"))?
                .unwrap_or(false),
        })
    }
}

struct Source<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Source<'_> {
    /// An empty variable counts as unset.
    fn get<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
        let text = self.0(name).filter(|text| !text.trim().is_empty());
        text.map(|text| parse(text.trim()).ok_or_else(|| format!("{name} is {text:?}; set it to {expected}")))
            .transpose()
    }

    fn cache(&self) -> Option<Cache> {
        let path = |name| self.0(name).filter(|text| !text.is_empty()).map(PathBuf::from);
        let parent = path("CUDA_CACHE_PATH")
            .or_else(|| path("XDG_CACHE_HOME"))
            .or_else(|| Some(path("HOME")?.join(".cache")))?;
        let max_bytes = self.0("CUDA_CACHE_MAXSIZE").and_then(|text| text.trim().parse().ok()).unwrap_or(CACHE_BYTES);
        let folder = std::path::absolute(parent.join("softwarp")).ok()?;
        (!self.switch("CUDA_CACHE_DISABLE")).then_some(Cache { folder, max_bytes })
    }

    /// CUDA's own switches are on at 1, and never an error.
    fn switch(&self, name: &str) -> bool {
        self.0(name).is_some_and(|text| text.trim() == "1")
    }
}

fn parse_switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then_some(text == "1")
}

fn parse_checks(text: &str) -> Option<Vec<CheckKind>> {
    let kind = |name: &str| CheckKind::ALL.into_iter().find(|kind| kind.name() == name.trim());
    match text {
        "all" | "1" => Some(CheckKind::ALL.into()),
        "0" => Some(Vec::new()),
        _ => text.split(',').map(kind).collect(),
    }
}

fn parse_memory(text: &str) -> Option<u64> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .ok()
        .filter(|size| (MIN_MEMORY..=MAX_MEMORY).contains(size))
}

fn parse_architecture(text: &str) -> Option<u32> {
    let spellings =
        |number: u32| [format!("{}.{}", number / 10, number % 10), format!("{number}"), format!("sm_{number}")];
    ARCHITECTURES.into_iter().find(|&number| spellings(number).iter().any(|spelling| spelling == text))
}

fn parse_engine(text: &str) -> Option<Engine> {
    match text {
        "jit" => Some(Engine::Jit),
        "avx2" => Some(Engine::Avx2),
        "interpreter" => Some(Engine::Interpreter),
        _ => None,
    }
}

/// As CUDA reads it: the list ends at the first entry that names no device, and a repeated one hides them all.
fn parse_visible(list: &str, devices: usize) -> Vec<usize> {
    let by_uuid = |entry: &str| {
        let mut matches =
            (0..devices).filter(|&index| entry.starts_with("GPU-") && uuid_text(index).starts_with(entry));
        matches.next().filter(|_| matches.next().is_none())
    };
    let find = |entry: &str| entry.parse().ok().filter(|&index| index < devices).or_else(|| by_uuid(entry));
    let visible: Vec<usize> = list.split(',').map(str::trim).map_while(find).collect();
    let repeats = visible.iter().enumerate().any(|(position, index)| visible[..position].contains(index));
    if repeats { Vec::new() } else { visible }
}

/// The UUID of the device with this index.
pub fn uuid(index: usize) -> [u8; 16] {
    let mut uuid = *b"\0Softwarp device";
    uuid[0] = index as u8;
    uuid
}

pub fn uuid_text(index: usize) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid(index)));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

fn default_memory(devices: usize) -> u64 {
    let total = (host::memory() / 4 * 3).min(host::address_space() / 4);
    (total / devices as u64).next_multiple_of(MIN_MEMORY)
}

/// A line for each variable that looks like ours and is not.
pub fn unknown_variables() -> impl Iterator<Item = String> {
    let is_unknown = |name: &String| {
        name.strip_prefix("SOFTWARP_")
            .is_some_and(|rest| !VARIABLES.contains(&rest) && !INTERNAL_VARIABLES.contains(&rest))
    };
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    names
        .filter(is_unknown)
        .map(|name| format!("{name} is ignored; the variables are SOFTWARP_{}", VARIABLES.join(", SOFTWARP_")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, String> {
        Settings::read(&|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn reads_values_and_takes_empty_ones_as_unset() {
        let variables = [("SOFTWARP_MEMORY", "2G"), ("SOFTWARP_ARCH", "7.5\r"), ("SOFTWARP_DEVICES", "")];
        let settings = read(&variables).unwrap();
        assert_eq!((settings.memory, settings.architecture, settings.devices), (2 << 30, 75, 1));
    }

    #[test]
    fn finds_the_cache() {
        let cache = |variables: &[_]| read(variables).unwrap().cache.map(|cache| (cache.folder, cache.max_bytes));
        let home = ("HOME", "/home/zoé");
        assert_eq!(cache(&[home]), Some(("/home/zoé/.cache/softwarp".into(), 1 << 30)));
        assert_eq!(
            cache(&[home, ("CUDA_CACHE_PATH", "/c"), ("CUDA_CACHE_MAXSIZE", "99")]),
            Some(("/c/softwarp".into(), 99))
        );
        assert_eq!((cache(&[home, ("CUDA_CACHE_DISABLE", "1")]), cache(&[])), (None, None));
    }

    #[test]
    fn names_the_variable_with_a_bad_value() {
        for (name, value) in [
            ("SOFTWARP_THREADS", "0"),
            ("SOFTWARP_DEVICES", "17"),
            ("SOFTWARP_MEMORY", "12"),
            ("SOFTWARP_ARCH", "8.1"),
            ("SOFTWARP_ENGINE", "fast"),
            ("SOFTWARP_CHECK", "race,speed"),
            ("SOFTWARP_SHUFFLE", "-1"),
            ("SOFTWARP_LOG", "api=loud"),
        ] {
            assert!(read(&[(name, value)]).unwrap_err().starts_with(name));
        }
    }

    #[test]
    fn hides_devices_as_cuda_does() {
        let cases: [(&str, &[usize]); 6] =
            [("2,0", &[2, 0]), ("", &[]), ("1,7,0", &[1]), ("1,1", &[]), ("-1", &[]), ("GPU-02,1", &[2, 1])];
        for (list, expected) in cases {
            let settings = read(&[("SOFTWARP_DEVICES", "3"), ("CUDA_VISIBLE_DEVICES", list)]).unwrap();
            assert_eq!(settings.visible_devices, expected, "{list}");
        }
    }
}

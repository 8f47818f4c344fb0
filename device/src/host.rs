//! The limits that the machine, a container or `ulimit` puts on this process.

use std::path::Path;
use std::sync::LazyLock;

/// The least limit of the process's memory cgroup and its ancestors, in version 1 or 2.
fn cgroup_memory(membership: &str, mount: &Path) -> Option<u64> {
    let limits = membership.lines().filter_map(|line| {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
                ("memory", "memory.limit_in_bytes", group)
            }
            _ => return None,
        };
        // A container sees its own group at the top, whatever the path says.
        let read =
            |group: &Path| std::fs::read_to_string(mount.join(folder).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    limits.min()
}

pub fn memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let physical = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_else(|_| "0::/".into());
    cgroup_memory(&membership, Path::new("/sys/fs/cgroup")).map_or(physical, |limit| limit.min(physical))
}

/// The size of one last-level cache, or `u64::MAX` if it is unknown.
pub fn cache() -> u64 {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(|| {
        let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").ok()?;
        Some(size.trim_end().strip_suffix('K')?.parse::<u64>().ok()? << 10)
    });
    BYTES.unwrap_or(u64::MAX)
}

/// `ulimit -v`, or `u64::MAX`. The devices take a quarter of it, and the program keeps about half.
pub fn address_space() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it only writes the struct.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur
}

#[cfg(test)]
mod tests {
    #[test]
    fn takes_the_least_limit_above_the_process() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("memory.max", "max\n"),
            ("job/memory.max", "2000\n"),
            ("job/step/memory.max", "3000\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "4000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        let limit = |membership| super::cgroup_memory(membership, mount.path());
        assert_eq!(limit("0::/job/step\n"), Some(2000));
        assert_eq!(limit("3:cpu:/job\n2:memory:/docker/abc\n"), Some(4000));
        assert_eq!(limit("0::/\n"), None);
    }
}

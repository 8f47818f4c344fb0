//! The disk cache, as programs meet it.

use ptx_jit::{Cache, Engine, Module, Options};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const OPTIONS: Options = Options { engine: Engine::Jit, block: [64, 1, 1], largest_buffer: 1 << 20, has_margins: true };

/// Prepares a kernel that stores `value`, and says whether its code came from the cache.
fn hits(cache: &Cache, value: u32, options: Options) -> bool {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry fill(.param .u64 out) {{ .reg .b64 %a;\n\
         ld.param.u64 %a, [out]; st.global.u32 [%a], {value}; }}"
    );
    Module::new(vec![text]).unwrap().kernel("fill").unwrap().prepare_with(&options, Some(cache)).unwrap().was_cached()
}

fn new_cache(max_bytes: u64) -> (tempfile::TempDir, Cache) {
    let parent = tempfile::tempdir().unwrap();
    let cache = Cache { folder: parent.path().join("café/kernels"), max_bytes };
    (parent, cache)
}

fn entries(cache: &Cache) -> Vec<PathBuf> {
    let paths = fs::read_dir(&cache.folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("kernel-")).collect()
}

#[test]
fn only_the_same_code_and_options_hit() {
    let (_parent, cache) = new_cache(1 << 20);
    let cases = [
        (1, OPTIONS),
        (2, OPTIONS),
        (1, Options { block: [32, 2, 1], ..OPTIONS }),
        (1, Options { largest_buffer: 1 << 40, ..OPTIONS }),
        (1, Options { has_margins: false, ..OPTIONS }),
    ];
    for expected in [false, true] {
        assert_eq!(cases.map(|(value, options)| hits(&cache, value, options)), [expected; 5]);
    }
    for path in entries(&cache).iter().chain([&cache.folder]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?} is not private");
    }
}

#[test]
fn damaged_and_untrusted_entries_are_replaced() {
    let (_parent, cache) = new_cache(1 << 20);
    hits(&cache, 2, OPTIONS);
    let other = entries(&cache).remove(0);
    hits(&cache, 1, OPTIONS);
    let path = entries(&cache).into_iter().find(|path| *path != other).unwrap();
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for contents in [&[][..], &whole[..whole.len() / 2], &flipped, &fs::read(other).unwrap()] {
        fs::write(&path, contents).unwrap();
        assert_eq!([(); 2].map(|()| hits(&cache, 1, OPTIONS)), [false, true]);
    }
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    assert_eq!([(); 2].map(|()| hits(&cache, 1, OPTIONS)), [false, true]);
}

#[test]
fn it_stays_within_its_size_and_removes_only_its_own_files() {
    let (_parent, cache) = new_cache(10 * 4096);
    hits(&cache, 0, OPTIONS);
    let [abandoned, foreign] = ["kernel-half-written", "notes.txt"].map(|name| cache.folder.join(name));
    for path in [&abandoned, &foreign] {
        fs::File::create(path)
            .unwrap()
            .set_times(fs::FileTimes::new().set_accessed(std::time::UNIX_EPOCH).set_modified(std::time::UNIX_EPOCH))
            .unwrap();
    }
    for value in 1..40 {
        assert_eq!([(); 2].map(|()| hits(&cache, value, OPTIONS)), [false, true]);
        assert!(entries(&cache).iter().filter(|&path| *path != abandoned).count() <= 10);
    }
    assert!(!abandoned.exists() && foreign.exists());
}

#[test]
fn writers_may_race() {
    let (_parent, cache) = new_cache(1 << 20);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..20).filter(|&value| hits(&cache, value, OPTIONS)).count())));
    });
    assert!((0..20).all(|value| hits(&cache, value, OPTIONS)));
    assert_eq!(entries(&cache).len(), 20);
}

#[test]
fn a_folder_that_cannot_be_made_only_misses() {
    let (parent, cache) = new_cache(1 << 20);
    fs::write(parent.path().join("café"), "a file").unwrap();
    assert_eq!([(); 2].map(|()| hits(&cache, 1, OPTIONS)), [false; 2]);
}

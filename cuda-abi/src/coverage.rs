//! Keeps `docs/coverage.md` true. Each library's tests check its own section.

use crate::Export;
use std::collections::BTreeMap;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/coverage.md");
const GRAPHICS: [&str; 8] =
    ["GL", "VDPAU", "Graphics", "ExternalMemory", "ExternalSemaphore", "NvSci", "ToCig", "Luid"];

fn section(exports: &[Export]) -> String {
    // The list is in order of age, so each function's newest form counts.
    let mut functions: BTreeMap<_, _> = exports.iter().map(|export| (export.function, export.implemented)).collect();
    let graphics = functions.extract_if(.., |name, _| GRAPHICS.iter().any(|part| name.contains(part))).count();
    let missing: Vec<_> = functions.iter().filter(|entry| !entry.1).map(|entry| format!("- `{}`\n", entry.0)).collect();
    let (total, working) = (functions.len(), functions.len() - missing.len());
    let share = 100.0 * working as f64 / total as f64;
    format!(
        "{working} of {total} functions work ({share:.1}%), leaving aside {graphics} for graphics. Missing:\n\n{}",
        missing.concat()
    )
}

/// Asserts that the section under `heading` describes `exports`, or with `UPDATE_COVERAGE` set rewrites it.
pub fn check_coverage_page(heading: &str, exports: &[Export]) {
    let (page, heading) = (std::fs::read_to_string(PAGE).expect("the page exists"), format!("## {heading}\n\n"));
    let (before, rest) = page.split_once(&heading).expect("the page has the heading");
    let after = rest.find("\n## ").map_or("", |end| &rest[end..]);
    let current = format!("{before}{heading}{}{after}", section(exports));
    if std::env::var_os("UPDATE_COVERAGE").is_some() {
        return std::fs::write(PAGE, current).expect("the page is writable");
    }
    assert!(page == current, "docs/coverage.md is out of date; run UPDATE_COVERAGE=1 cargo test --lib coverage");
}

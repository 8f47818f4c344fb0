//! Reads hand-built inputs of each format, whole and damaged.

use fatbin::{EntryKind, Error, scan};

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn ptx(target: u32) -> String {
    format!(".version 7.0\n.target sm_{target}\n.address_size 64\n")
}

fn put(bytes: &mut [u8], offset: usize, field: &[u8]) {
    bytes[offset..][..field.len()].copy_from_slice(field);
}

fn entry(kind: u16, target: u32, flags: u64, extra_header: &[u8], contents: &[u8]) -> Vec<u8> {
    let mut stored = match flags & (LZ4 | ZSTD) {
        LZ4 => lz4_flex::block::compress(contents),
        ZSTD => zstd::bulk::compress(contents, 1).unwrap(),
        _ => contents.to_vec(),
    };
    let mut header = [&[0; 64], extra_header].concat();
    if flags & (LZ4 | ZSTD) != 0 {
        put(&mut header, 16, &(stored.len() as u32).to_le_bytes());
        put(&mut header, 56, &(contents.len() as u64).to_le_bytes());
    }
    stored.resize((stored.len() + 1).next_multiple_of(8), 0);
    put(&mut header, 0, &kind.to_le_bytes());
    put(&mut header, 4, &(64 + extra_header.len() as u32).to_le_bytes());
    put(&mut header, 8, &(stored.len() as u64).to_le_bytes());
    put(&mut header, 20, &[if extra_header.is_empty() { 0 } else { 64 }]);
    put(&mut header, 28, &target.to_le_bytes());
    put(&mut header, 40, &flags.to_le_bytes());
    [header, stored].concat()
}

fn ptx_entry(target: u32, flags: u64) -> Vec<u8> {
    entry(1, target, flags, &[], ptx(target).as_bytes())
}

fn group(targets: &[u32]) -> Vec<u8> {
    let mut directory = [targets.len() as u32, 8 + 64 * targets.len() as u32].map(u32::to_le_bytes).concat();
    let mut contents = Vec::new();
    for &target in targets {
        let mut member = ptx_entry(target, 0);
        put(&mut member, 4, &(contents.len() as u32).to_le_bytes());
        contents.extend(member.split_off(64));
        directory.extend(member);
    }
    entry(0x100, 0, ZSTD, &directory, &contents)
}

fn container(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &(entries.len() as u64).to_le_bytes(), &entries[..]].concat()
}

fn elf(machine: u8, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = vec![0; 64];
    let names: String = sections.iter().map(|(name, _)| format!("{name}\0")).collect();
    let (mut headers, mut name_offset) = (Vec::new(), 0);
    for (name, contents) in sections.iter().chain(&[("", names.as_bytes())]) {
        headers.extend([name_offset | 1 << 32, 0, 0, file.len(), contents.len(), 0, 0, 0].map(usize::to_le_bytes));
        name_offset += name.len() + 1;
        file.extend(*contents);
    }
    let table = file.len();
    put(&mut file, 0, b"\x7fELF\x02\x01\x01");
    put(&mut file, 18, &[machine]);
    put(&mut file, 40, &table.to_le_bytes());
    put(&mut file, 58, &[64, 0, sections.len() as u8 + 1, 0, sections.len() as u8]);
    [file, headers.concat()].concat()
}

fn cubin_with_ptx() -> Vec<u8> {
    let lines = ptx(75).replace('\n', "\0");
    let names = [".nv_debug_ptx_txt.1", ".nv.merc.nv_debug_ptx_txt", ".nv_debug_ptx_txt.2"];
    elf(190, &names.map(|name| (name, lines.as_bytes())))
}

fn executable() -> Vec<u8> {
    let ordinary = [container(&[ptx_entry(75, LZ4)]), vec![0; 8], container(&[group(&[75, 90])])].concat();
    elf(62, &[(".nv_fatbin", &ordinary), ("__nv_relfatbin", &container(&[ptx_entry(86, ZSTD)]))])
}

fn units(bytes: &[u8], architecture: u32) -> Result<Vec<String>, Error> {
    let units: Result<Vec<_>, _> = scan(bytes)?.iter().map(|container| container.ptx(architecture)).collect();
    Ok(units?.concat())
}

#[test]
fn reads_a_container_written_by_nvcc() {
    let hex = "50ed55ba01001000800000000000000001000101500000003000000000000000\
               2f00000040000000000007004b00000000000000000000001120000000000000\
               00000000000000002d0000000000000048000000000000000000000000000000\
               f01e2e76657273696f6e20372e300a2e74617267657420736d5f37350a2e6164\
               64726573735f73697a652036340a0000";
    let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap()).collect();
    assert_eq!(units(&bytes, 80), Ok(vec![ptx(75)]));
}

#[test]
fn picks_the_newest_target_that_fits_or_else_the_oldest() {
    let specific = entry(1, 90, 0x10_0000, &[], b"specific");
    let bytes = container(&[specific, ptx_entry(90, ZSTD), ptx_entry(70, LZ4), group(&[75, 120]), ptx_entry(86, 0)]);
    for (device, chosen) in [(52, 70), (70, 70), (80, 75), (89, 86), (100, 90), (121, 120)] {
        assert_eq!(units(&bytes, device), Ok(vec![ptx(chosen)]));
    }
    assert_eq!(scan(&bytes).unwrap()[0].entries[0].to_string(), "compute_90a");
}

#[test]
fn finds_ptx_in_cubins_and_executables() {
    assert_eq!(units(&container(&[entry(2, 75, ZSTD, &[], &cubin_with_ptx())]), 80), Ok(vec![ptx(75), ptx(75)]));
    assert_eq!(units(&elf(190, &[(".text", b"code")]), 80), Ok(vec![]));
    assert_eq!(units(&fatbin::cubin_holding(&[ptx(80), ptx(70)]), 80), Ok(vec![ptx(80), ptx(70)]));
    let joined = units(&fatbin::cubin_holding(&[ptx(80) + &ptx(70)]), 80).unwrap();
    assert_eq!((joined.len(), joined.concat()), (2, ptx(80) + &ptx(70)));
    let file = executable();
    assert_eq!(units(&file, 80), Ok(vec![ptx(75), ptx(75), ptx(86)]));
    assert_eq!(Vec::from_iter(scan(&file).unwrap().iter().map(|found| found.relocatable)), [false, false, true]);
}

#[test]
fn takes_text_as_editors_save_it() {
    let saved = [b"\xef\xbb\xbf// caf\xe9\r\n", ptx(86).replace('\n', "\r\n").as_bytes()].concat();
    assert!(units(&saved, 80).unwrap()[0].starts_with("// caf"));
    assert_eq!(scan(&saved).unwrap()[0].best(EntryKind::Ptx, 80).unwrap().target.number, 86);
    assert_eq!(units(b"hello", 80), Err(Error::UnknownFormat));
}

#[test]
fn refuses_a_size_past_the_limit() {
    let mut bytes = container(&[ptx_entry(75, ZSTD)]);
    put(&mut bytes, 16 + 56, &(1u64 << 40).to_le_bytes());
    assert_eq!(units(&bytes, 80), Err(Error::TooLarge { offset: 16, size: 1 << 40 }));
}

#[test]
fn damaged_inputs_never_panic() {
    let file = executable();
    let archive = [format!("!<arch>\n{:<16}{:<32}{:<10}`\n", "a.o/", 0, file.len()).as_bytes(), &file].concat();
    assert_eq!(units(&archive, 80), units(&file, 80));
    let seeds = [container(&[ptx_entry(75, LZ4), group(&[70, 80])]), cubin_with_ptx(), file, archive];
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let mut bytes = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..bytes.len());
            match random.u8(..8) {
                0 => bytes.truncate(at + 1),
                1 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                _ => bytes[at] = random.u8(..),
            }
        }
        refused += usize::from(units(&bytes, 80).is_err() | fatbin::needed_libraries(&bytes).is_err());
    }
    assert!(refused > 10_000, "only {refused} inputs were refused");
}

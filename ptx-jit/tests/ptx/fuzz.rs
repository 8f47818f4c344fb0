//! Damaged PTX gives an error that names the place, or sound IR; never a panic.

use crate::forms;
use fastrand::Rng;
use ptx_jit::{ErrorKind, Module, ir};

#[rustfmt::skip]
const FRAGMENTS: [&str; 44] = [
    "{", "}", "[", "]", "(", ")", ",", ";", ":", "|", "!", "-", "+", "_", "@p ", "\"", "/*", "//", "\0", "é", "\n", "=",
    "0", "-1", "4294967296", "18446744073709551615", "0f7FC00000", "1.5e", "<99999999999>", "[]", "[0]", ".x", ".b0",
    "{}", "{r, r}", "{d, d, d, d}", "[in+31]", "[out+-8]", "%tid.x", "callee", ".align 8388608", ".v8", ".pred", ".b128",
];

/// Cuts text into names, modifiers and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_%:".contains(c);
    let mut cuts: Vec<_> = text
        .char_indices()
        .zip(text.chars().skip(1))
        .filter(|&((_, c), next)| !is_word(next) || !(is_word(c) || c == '.'))
        .map(|((at, c), _)| at + c.len_utf8())
        .collect();
    cuts.insert(0, 0);
    cuts.push(text.len());
    cuts.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

fn damage(rng: &mut Rng, text: &str, donor: &str) -> String {
    let (mut pieces, donor) = (pieces(text), pieces(donor));
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..pieces.len());
        // A piece of the same sort gets further than the parser.
        let is_alike = |piece: &&&str| {
            piece.starts_with('.') == pieces[at].starts_with('.')
                && piece.starts_with(|c: char| c == '.' || c.is_alphanumeric())
        };
        let alike = rng.choice(donor.iter().filter(is_alike).collect::<Vec<_>>()).copied().unwrap_or("r");
        let fragment = FRAGMENTS[rng.usize(..FRAGMENTS.len())];
        match rng.u32(..16) {
            0 => pieces.truncate(at + 1),
            1 | 2 => pieces[at] = "",
            3 | 4 => pieces[at] = fragment,
            5 => pieces.insert(at, fragment),
            6 | 7 => pieces.insert(at, alike),
            _ => pieces[at] = alike,
        }
    }
    pieces.concat()
}

/// Tells whether the text was accepted.
fn check(text: &str) -> bool {
    let load = || {
        let module = Module::new(vec![text.into()])?;
        let addresses = vec![0; module.variables().len()];
        for (index, variable) in module.variables().iter().enumerate().filter(|(_, variable)| variable.size < 1 << 16) {
            module.initialize(index, &addresses, &mut vec![0; variable.size as usize])?;
        }
        module.kernel("test")
    };
    match std::panic::catch_unwind(load).unwrap_or_else(|_| panic!("the panic came from:\n{text}")) {
        Ok(kernel) => {
            kernel.code().functions.values().for_each(|function| assert_eq!(ir::verify(function), Ok(()), "{text}"));
            true
        }
        Err(error) => {
            let names_place =
                error.message.contains("PTX line") || matches!(error.kind, ErrorKind::Link | ErrorKind::NotFound);
            assert!(names_place && !error.message.contains('\n'), "{error}\n{text}");
            false
        }
    }
}

/// `FUZZ_ROUNDS` makes the run longer.
#[test]
fn damaged_text_is_refused_or_sound() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(40_000, |rounds| rounds.parse().unwrap());
    let (forms, whole, mut accepted) = (forms::all(), include_str!("directives.ptx"), 0);
    let mut families = std::collections::BTreeMap::<_, Vec<_>>::new();
    for form in forms.iter().map(String::as_str).chain(MORE_FORMS) {
        families.entry(form.split(['.', ' ']).next()).or_default().push(form);
    }
    let families: Vec<_> = families.into_values().collect();
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let family = rng.choice(&families).unwrap();
        let (form, relative, stranger) =
            (rng.choice(family).unwrap(), rng.choice(family).unwrap(), rng.choice(&forms).unwrap());
        accepted += u64::from(check(&match seed % 4 {
            0 => damage(rng, whole, whole),
            1 => forms::module_with(&damage(rng, form, stranger)),
            _ => forms::module_with(&damage(rng, form, relative)),
        }));
    }
    assert!((rounds / 50..rounds / 2).contains(&accepted), "{accepted} of {rounds} were accepted");
}

/// From the families that `forms.txt` lacks.
const MORE_FORMS: [&str; 16] = [
    "alloca.u64 d, d, 16;",
    "vmad.s32.u32.s32.sat.shr7 r, -r.b0, r.h1, r;",
    "vshl.s32.u32.u32.sat.wrap r.b1, r.b0, r.h1, r;",
    "vavrg4.s32.u32.s32.add r.b31, r.b7140, r.b0123, r;",
    "tex.grad.acube.v2.f16x2.f32 {r, r}|p, [d, {r, r, r, r}], {r, r, r, r}, {r, r, r, r};",
    "tld4.g.a2d.v4.u32.f32 {r, r, r, r}, [d, {r, r, r, r}], {r, r};",
    "txq.level.width.b32 r, [d], r;",
    "suld.b.a2d.v2.b64.zero {d, d}, [d, {r, r, r, r}];",
    "sust.b.3d.v4.b8.clamp [d, {r, r, r, r}], {h, h, h, h};",
    "sured.b.add.1d.u32.trap [d, {r}], r;",
    "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [r], {r, r};",
    "mma.sync.aligned.m8n8k4.col.row.f32.f16.f16.f16 {r, r, r, r, r, r, r, r}, {r, r}, {r, r}, {r, r, r, r};",
    "wmma.load.a.sync.aligned.row.m8n8k128.b1 {r}, [d];",
    "atom.cas.b128 q, [d], q, q;",
    "mov.b128 {r, _, r, r}, q;",
    "slct.ftz.b64.f32 d, d, d, r;",
];

#[test]
fn the_undamaged_texts_are_accepted() {
    assert!(check(include_str!("directives.ptx")));
    MORE_FORMS.into_iter().for_each(|form| assert!(check(&forms::module_with(form)), "{form}"));
}

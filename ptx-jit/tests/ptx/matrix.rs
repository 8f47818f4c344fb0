//! Matrix instructions against plain products. The layouts are the ISA's formulas for each element of each lane.

use crate::machine::run;
use fastrand::Rng;

fn bits(ty: &str) -> usize {
    if ty.starts_with('e') { 8 } else { ty.trim_start_matches(char::is_alphabetic).parse().unwrap() }
}

/// A small integer as an element.
fn encode(ty: &str, value: i32) -> u64 {
    let half = u64::from(half::f16::from_f32(value as f32).to_bits());
    match ty {
        "f16" => half,
        "bf16" => u64::from((value as f32).to_bits() >> 16),
        "f32" | "tf32" => (value as f32).to_bits().into(),
        "f64" => f64::from(value).to_bits(),
        "e5m2" => half >> 8,
        "e4m3" if value != 0 => (half >> 8 & 0x80) | (((half & 0x7fff) >> 7) - (8 << 3)),
        _ => value as u64 & ((1 << bits(ty)) - 1),
    }
}

fn pack(ty: &str, values: impl IntoIterator<Item = i32>) -> Vec<u32> {
    let stream: Vec<_> =
        values.into_iter().flat_map(|value| (0..bits(ty)).map(move |bit| encode(ty, value) >> bit & 1)).collect();
    stream.chunks(32).map(|word| word.iter().rev().fold(0, |all, &bit| all << 1 | bit as u32)).collect()
}

type Matrix = Vec<Vec<i32>>;

/// Floats are small enough for every sum to be exact.
fn random(rng: &mut Rng, ty: &str, rows: usize, columns: usize) -> Matrix {
    let range = match ty {
        "s8" | "s32" => -128..=127,
        "u8" => 0..=255,
        "s4" => -8..=7,
        "u4" => 0..=15,
        "b1" => 0..=1,
        _ => -4..=4,
    };
    (0..rows).map(|_| (0..columns).map(|_| rng.i32(range.clone())).collect()).collect()
}

/// A, B, C and their D. `b1` multiplies by exclusive or.
fn problem(
    seed: usize,
    [m, n, k]: [usize; 3],
    [_, a_type, b_type, c_type]: [&str; 4],
    thin: impl Fn(&mut Matrix),
) -> [Matrix; 4] {
    let rng = &mut Rng::with_seed(seed as u64);
    let (mut a, b, c) = (random(rng, a_type, m, k), random(rng, b_type, k, n), random(rng, c_type, m, n));
    thin(&mut a);
    let term = |x: i32, y: i32| if a_type == "b1" { x ^ y } else { x * y };
    let d = (0..m)
        .map(|i| (0..n).map(|j| c[i][j] + (0..k).map(|l| term(a[i][l], b[l][j])).sum::<i32>()).collect())
        .collect();
    [a, b, c, d]
}

/// Declares the registers of a fragment, and gives them with their list.
fn registers(name: &str, ty: &str, words: usize) -> (String, Vec<String>) {
    let (width, count) = if ty == "f64" { (64, words / 2) } else { (32, words) };
    (format!(".reg .b{width} {name}<{count}>;"), (0..count).map(|index| format!("{name}{index}")).collect())
}

/// Runs `instruction` on the fragments A, B, C and E of each lane, and checks D.
fn check_fragments(instruction: &str, types: [&str; 5], fragments: impl Fn(usize) -> [Vec<u32>; 5]) {
    const WORDS: usize = 16;
    let (mut body, mut stores, mut instruction) =
        (format!("mad.wide.u32 %d0, %id, {}, %data;", 20 * WORDS), String::new(), instruction.to_string());
    for (index, (name, ty)) in ["D", "A", "B", "C", "E"].into_iter().zip(types).enumerate() {
        let ((declaration, list), size) =
            (registers(&name.to_lowercase(), ty, fragments(0)[index].len()), bits(ty).max(32));
        body += &declaration;
        for (position, register) in list.iter().enumerate() {
            let address = format!("[%d0+{}]", 4 * WORDS * index + position * size / 8);
            body += &format!("ld.b{size} {register}, {address};");
            stores += &format!("st.b{size} {address}, {register};");
        }
        instruction = instruction.replace(name, &format!("{{{}}}", list.join(", ")));
    }
    let memory = |has_result: bool| -> Vec<u32> {
        let padded = |(index, words): (usize, Vec<u32>)| {
            (0..WORDS).map(move |i| words.get(i).copied().filter(|_| has_result || index > 0).unwrap_or(0))
        };
        (0..32).flat_map(|lane| fragments(lane).into_iter().enumerate().flat_map(padded)).collect()
    };
    assert_eq!(run(&format!("{body} {instruction} {stores}"), 32, &memory(false)), memory(true), "{instruction}");
}

/// A lane's share of A, of the transpose of B, or with `run` 2 of C: `run` neighbours, then the same 8 rows lower.
fn share(ty: &str, matrix: &Matrix, lane: usize, run: usize) -> Vec<u32> {
    let (group, thread, row_tiles) = (lane / 4, lane % 4, matrix.len() / 8);
    let element =
        |i: usize| matrix[group + 8 * (i / run % row_tiles)][thread * run + i % run + 4 * run * (i / run / row_tiles)];
    pack(ty, (0..matrix.len() * matrix[0].len() / 32).map(element))
}

fn transpose(matrix: &Matrix) -> Matrix {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

fn parse(form: &str) -> ([usize; 3], [&str; 4]) {
    let words: Vec<_> = form.split('.').collect();
    let extents: Vec<_> = words[0][1..].split(['n', 'k']).map(|number| number.parse().unwrap()).collect();
    (extents.try_into().unwrap(), words[1..5].try_into().unwrap())
}

#[test]
fn dense_products() {
    let forms = "m16n8k8.f16.f16.f16.f16 m16n8k16.f32.f16.f16.f32 m16n8k16.f16.f16.f16.f16 m16n8k8.f32.bf16.bf16.f32 \
        m16n8k16.f32.bf16.bf16.f32 m16n8k4.f32.tf32.tf32.f32 m16n8k8.f32.tf32.tf32.f32 m16n8k32.f32.e4m3.e5m2.f32 \
        m16n8k16.f16.e5m2.e4m3.f16 m8n8k4.f64.f64.f64.f64 m16n8k16.f64.f64.f64.f64 m8n8k16.s32.u8.s8.s32 \
        m16n8k16.s32.s8.u8.s32 m16n8k32.s32.s8.s8.s32 m16n8k32.s32.u8.u8.s32.satfinite m8n8k32.s32.s4.u4.s32 \
        m16n8k64.s32.u4.s4.s32 m8n8k128.s32.b1.b1.s32.xor.popc m16n8k256.s32.b1.b1.s32.xor.popc";
    for (seed, form) in forms.split(' ').enumerate() {
        let (shape, types @ [td, ta, tb, tc]) = parse(form);
        let ([a, b, c, d], run) = (problem(seed, shape, types, |_| {}), (32 / bits(ta)).max(1));
        check_fragments(&format!("mma.sync.aligned.row.col.{form} D, A, B, C;"), [td, ta, tb, tc, "b32"], |lane| {
            [
                share(td, &d, lane, 2),
                share(ta, &a, lane, run),
                share(tb, &transpose(&b), lane, run),
                share(tc, &c, lane, 2),
                vec![],
            ]
        });
    }
}

#[test]
fn saturation_stops_at_the_largest_integer() {
    for (modifier, expected) in [(".satfinite", i32::MAX as u32), ("", i32::MAX as u32 + 11)] {
        let instruction = format!("mma.sync.aligned.m8n8k16.row.col{modifier}.s32.s8.s8.s32 D, A, B, C;");
        check_fragments(&instruction, ["b32"; 5], |_| {
            [vec![expected; 2], vec![0x0101_0101], vec![0x0101_0101], vec![i32::MAX as u32 - 5; 2], vec![]]
        });
    }
}

#[test]
fn sparse_products() {
    let forms = [
        ("m16n8k16.f32.f16.f16.f32", 3),
        ("m16n8k32.f32.bf16.bf16.f32", 1),
        ("m16n8k8.f32.tf32.tf32.f32", 2),
        ("m16n8k16.f32.tf32.tf32.f32", 0),
        ("m16n8k32.s32.s8.u8.s32", 1),
        ("m16n8k64.f32.e4m3.e4m3.f32", 0),
        ("m16n8k128.s32.s4.s4.s32", 0),
    ];
    for (seed, (form, selector)) in forms.into_iter().enumerate() {
        let (shape, types @ [td, ta, tb, tc]) = parse(form);
        // Of each chunk, the two units that its four bits of metadata name are kept.
        let (chunk, choices): (usize, &[usize]) = match ta {
            "tf32" => (2, &[0b0100, 0b1110]),
            _ => (4.max(32 / bits(ta)), &[0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110]),
        };
        let code = |row: usize, index: usize| choices[(row * 7 + index * 5 + row / 8 + index / 4) % choices.len()];
        let is_kept = |row, column: usize| {
            [0, 2].iter().any(|shift| code(row, column / chunk) >> shift & 3 == column % chunk * 4 / chunk)
        };
        let thin = |a: &mut Matrix| {
            (0..16).for_each(|row| (0..shape[2]).for_each(|column| a[row][column] *= i32::from(is_kept(row, column))))
        };
        let ([a, b, c, d], run) = (problem(seed, shape, types, thin), 32 / bits(ta));
        let stored: Matrix = (0..16)
            .map(|row| (0..shape[2]).filter(|&column| is_kept(row, column)).map(|column| a[row][column]).collect())
            .collect();
        let (per_tile, chunks) = (8 * run / chunk, shape[2] / chunk);
        let instruction = format!("mma.sp::ordered_metadata.sync.aligned.row.col.{form} D, A, B, C, E, {selector};");
        check_fragments(&instruction, [td, ta, tb, tc, "b32"], |lane| {
            let codes = (0..2 * chunks)
                .map(|i| code(lane / 4 + 8 * (i / per_tile % 2), i / per_tile / 2 * per_tile + i % per_tile) as i32);
            let words = pack("u4", codes);
            let metadata = if lane % 4 / words.len() == selector { words[lane % words.len()] } else { 0 };
            [
                share(td, &d, lane, 2),
                share(ta, &stored, lane, run),
                share(tb, &transpose(&b), lane, run),
                share(tc, &c, lane, 2),
                vec![metadata],
            ]
        });
    }
}

#[test]
fn four_products_of_eight_lanes() {
    for (layouts, td, tc) in
        [("row.col", "f32", "f32"), ("col.row", "f16", "f16"), ("row.row", "f32", "f16"), ("col.col", "f32", "f32")]
    {
        let instruction = format!("mma.sync.aligned.m8n8k4.{layouts}.{td}.f16.f16.{tc} D, A, B, C;");
        check_fragments(&instruction, [td, "f16", "f16", tc, "b32"], |lane| {
            let [a, b, c, d] = problem(lane / 4 % 4, [8, 8, 4], [td, "f16", "f16", tc], |_| {});
            let (low, high) = (lane % 4, lane / 16 * 4);
            let sums = |ty, matrix: &Matrix| match ty {
                "f16" => pack(ty, matrix[low + high].clone()),
                _ => pack(ty, (0..8).map(|i| matrix[(lane & 1) + (i & 2) + high][(i & 4) + (lane & 2) + (i & 1)])),
            };
            let a = (0..4).map(|i| if layouts.starts_with("row") { a[low + high][i] } else { a[i + high][low] });
            let b = (0..4).map(|i| if layouts.ends_with("row") { b[low][i + high] } else { b[i][low + high] });
            [sums(td, &d), pack("f16", a), pack("f16", b), sums(tc, &c), vec![]]
        });
    }
}

#[test]
fn wmma_multiplies_what_it_loads() {
    let forms = "m16n16k16.f32.f16.f16.f32 m32n8k16.f16.f16.f16.f16 m8n32k16.f32.f16.f16.f16 m16n16k16.f32.bf16.bf16.f32 \
        m8n32k16.f32.bf16.bf16.f32 m16n16k8.f32.tf32.tf32.f32 m8n8k4.f64.f64.f64.f64 m16n16k16.s32.s8.s8.s32 \
        m32n8k16.s32.u8.u8.s32 m8n8k32.s32.s4.s4.s32 m8n8k128.s32.b1.b1.s32.xor.popc";
    for (seed, (form, flips)) in forms.split(' ').flat_map(|form| [(form, false), (form, true)]).enumerate() {
        let ((shape, [td, ta, tb, tc]), shape_name) = (parse(form), form.split('.').next().unwrap());
        let matrices = problem(seed, shape, [td, ta, tb, tc], |_| {});
        let flips_factors = flips && bits(ta) >= 8;
        let by_rows = [!flips_factors, flips_factors, flips, !flips];
        let layouts = by_rows.map(|by_rows| if by_rows { "row" } else { "col" });
        let (mut body, mut data, mut lists, mut result_start) = (String::new(), Vec::new(), Vec::new(), 0);
        for (index, (name, ty)) in [("a", ta), ("b", tb), ("c", tc), ("d", td)].into_iter().enumerate() {
            let lines = if by_rows[index] { matrices[index].clone() } else { transpose(&matrices[index]) };
            let (padding, elements) = (if flips { 256 / bits(ty) } else { 0 }, lines.len() * lines[0].len());
            let (declaration, list) =
                registers(name, ty, if ty == "f16" && index < 2 { 8 } else { elements * bits(ty) / 1024 });
            lists.push(format!("{{{}}}", list.join(", ")));
            let (form_of_move, address) = (
                format!("sync.aligned.{}.{shape_name}.global.{ty}", layouts[index]),
                format!("[%data+{}]", 4 * data.len()),
            );
            let stride = if flips { format!(", {}", lines[0].len() + padding) } else { String::new() };
            body += &match &lists[..] {
                [a, b, c, d] => {
                    let form = form.replacen(".f16.f16.f", ".f", usize::from(ta == "f16"));
                    let product =
                        format!("wmma.mma.sync.aligned.{}.{}.{form} {d}, {a}, {b}, {c};", layouts[0], layouts[1]);
                    format!("{declaration} {product} wmma.store.d.{form_of_move} {address}, {d}{stride};")
                }
                _ => format!("{declaration} wmma.load.{name}.{form_of_move} {}, {address}{stride};", lists[index]),
            };
            result_start = data.len();
            data.extend(pack(ty, lines.into_iter().flat_map(|line| line.into_iter().chain(vec![0; padding]))));
        }
        let mut input = data.clone();
        input[result_start..].fill(0);
        assert_eq!(run(&body, 32, &input), data, "{form}, flipped: {flips}");
    }
}

#[test]
fn tiles_move_plain_and_transposed() {
    // Lane l names row 31 - l of shared memory, whose element i is 8 * row + i.
    let rows = ".shared .align 16 .b8 stage[512]; mov.u32 %r9, stage; mad.lo.u32 %r8, %id, 16, %r9; mad.lo.s32 %r9, %id, -16, %r9;
        mad.wide.u32 %d0, %id, 16, %data; ld.v4.u32 {%r0, %r1, %r2, %r3}, [%d0];";
    let (list, finish) = ("{%r0, %r1, %r2, %r3}", "st.v4.u32 [%d0], {%r0, %r1, %r2, %r3};");
    let memory = pack("u16", 0..256);
    for modifier in ["", ".trans"] {
        let element = |index: i32| {
            let (lane, tile) = (index / 8, index % 8 / 2);
            let (major, minor) = (lane / 4, lane % 4 * 2 + index % 2);
            let (row, column) = if modifier.is_empty() { (major, minor) } else { (minor, major) };
            8 * (31 - (8 * tile + row)) + column
        };
        let (fragments, form) =
            (pack("u16", (0..256).map(element)), format!("sync.aligned.m8n8.x4{modifier}.shared.b16"));
        let load = format!(
            "{rows} st.shared.v4.u32 [%r8], {list}; bar.warp.sync -1; ldmatrix.{form} {list}, [%r9+496]; {finish}"
        );
        assert_eq!(run(&load, 32, &memory), fragments);
        let store = format!(
            "{rows} stmatrix.{form} [%r9+496], {list}; bar.warp.sync -1; ld.shared.v4.u32 {list}, [%r8]; {finish}"
        );
        assert_eq!(run(&store, 32, &fragments), memory);
    }
    let transposing = "ld.u32 %r0, [%mine]; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0; st.u32 [%mine], %r0;";
    assert_eq!(run(transposing, 32, &pack("u16", 0..64)), pack("u16", (0..64).map(|index| index % 8 * 8 + index / 8)));
}

//! Textures and surfaces, with values worked out from the programming guide's formulas.

use crate::machine::{Machine, module};
use ptx_jit::{AddressMode::*, ChannelFormat::*, Fault, FaultKind, Texture, TextureLevel};

/// The data holds four words of results, the description at word 8, and the texels at word 64.
const TEXELS: usize = 64;

/// Runs `body` with the object's handle in `%d0`. The levels' texels follow each other.
fn run(texture: Texture, extents: &[[u32; 3]], texels: &[u32], body: &str) -> Result<Vec<u32>, Fault> {
    let mut machine = Machine::new();
    let mut address = machine.address() + 4 * TEXELS as u64;
    let level = |&[width, height, depth]: &[u32; 3]| {
        let level = TextureLevel {
            address,
            pitch: width * texture.format.bytes() * u32::from(texture.channels),
            width,
            height,
            depth,
        };
        address += u64::from(level.pitch * height * depth);
        level
    };
    let description = texture.describe(&extents.iter().map(level).collect::<Vec<_>>());
    let mut data = [&[0; TEXELS], texels].concat();
    bytemuck::cast_slice_mut(&mut data[8..])[..description.len()].copy_from_slice(&description);
    let body = format!(
        "add.u64 %d0, %data, 32; mov.b128 {{%r0, %r1, %r2, %r3}}, {{0, 0}}; {body}; st.v4.u32 [%data], {{%r0, %r1, %r2, %r3}};"
    );
    machine.run(&[module("", &body)], 1, &data)
}

/// Fetches from a texture whose texel `i` holds `10 * (i + 1)`.
fn fetch(texture: Texture, extents: &[[u32; 3]], form: &str, operands: &str) -> [f32; 4] {
    let texels: Vec<_> = (1..=64).map(|index| (10.0 * index as f32).to_bits()).collect();
    let data = run(
        Texture { format: F32, channels: 1, ..texture },
        extents,
        &texels,
        &format!("{form} {{%r0, %r1, %r2, %r3}}, {operands}"),
    );
    bytemuck::cast::<[u32; 4], _>(data.unwrap()[..4].try_into().unwrap())
}

#[test]
fn address_modes_and_filters() {
    let cases = [
        (Wrap, false, [30.0, 10.0, 20.0]),
        (Mirror, false, [20.0, 10.0, 30.0]),
        (Clamp, false, [10.0, 10.0, 40.0]),
        (Border, false, [-6.0, 10.0, -6.0]),
        (Wrap, true, [32.5, 25.0, 17.5]),
        (Mirror, true, [17.5, 10.0, 32.5]),
        (Clamp, true, [10.0, 10.0, 40.0]),
        (Border, true, [-6.0, 2.0, -6.0]),
    ];
    for (address_x, linear_filter, expected) in cases {
        let texture = Texture {
            address_x,
            linear_filter,
            normalized_coordinates: true,
            border_color: [-6.0; 4],
            ..Texture::default()
        };
        let found = ["-0.3125", "0.0", "1.3125"]
            .map(|x| fetch(texture, &[[4, 1, 1]], "tex.1d.v4.f32.f32", &format!("[%d0, {{{x}}}]"))[0]);
        assert_eq!(found, expected, "{address_x:?}, linear: {linear_filter}");
    }
}

#[test]
fn periodic_modes_hold_far_from_the_origin() {
    let cases = [(Wrap, "8388609.0", 25.0), (Wrap, "-1e20", 25.0), (Mirror, "8388609.0", 40.0), (Mirror, "3e38", 10.0)];
    for (address_x, x, expected) in cases {
        let texture = Texture { address_x, linear_filter: true, normalized_coordinates: true, ..Texture::default() };
        let found = fetch(texture, &[[4, 1, 1]], "tex.1d.v4.f32.f32", &format!("[%d0, {{{x}}}]"));
        assert_eq!(found[0], expected, "{address_x:?} at {x}");
    }
}

#[test]
fn geometries_pick_the_right_texels() {
    let (nearest, linear) = (Texture::default(), Texture { linear_filter: true, ..Texture::default() });
    let cube = Texture { normalized_coordinates: true, address_x: Clamp, address_y: Clamp, ..nearest };
    let cases = [
        (nearest, [4, 1, 1], "1d.v4.f32.s32", "{3}]", 40.0),
        (nearest, [4, 1, 1], "1d.v4.f32.s32", "{4}]", 0.0),
        (nearest, [4, 1, 1], "1d.v4.f32.f32", "{9.0}]", 40.0),
        // The weight 0.3 becomes 77 / 256.
        (linear, [4, 1, 1], "1d.v4.f32.f32", "{0.8}]", 10.0 + 770.0 / 256.0),
        (linear, [4, 3, 1], "2d.v4.f32.f32", "{1.75, 2.0}]", 82.5),
        (nearest, [4, 3, 1], "2d.v4.f32.f32", "{1.5, 0.5}], {-1, 2}", 90.0),
        (linear, [2, 2, 2], "3d.v4.f32.f32", "{1.0, 1.0, 0.75, 0.0}]", 35.0),
        (nearest, [4, 1, 3], "a1d.v4.f32.f32", "{2, 1.5}]", 100.0),
        (nearest, [2, 2, 3], "a2d.v4.f32.f32", "{7, 1.5, 0.5, 0.0}]", 100.0),
        (cube, [2, 2, 6], "cube.v4.f32.f32", "{2.0, 1.0, -1.0, 0.0}]", 20.0),
        (cube, [2, 2, 6], "cube.v4.f32.f32", "{1.0, -2.0, -1.0, 0.0}]", 160.0),
        (cube, [2, 2, 12], "acube.v4.f32.f32", "{1, 1.0, -1.0, -2.0}]", 470.0),
    ];
    for (texture, extent, form, operands, expected) in cases {
        assert_eq!(
            fetch(texture, &[extent], &format!("tex.{form}"), &format!("[%d0, {operands}"))[0],
            expected,
            "{form} {operands}"
        );
    }
    assert_eq!(fetch(nearest, &[[4, 3, 1]], "tld4.r.2d.v4.f32.f32", "[%d0, {2.0, 1.0}]"), [60.0, 70.0, 30.0, 20.0]);
}

#[test]
fn mipmap_levels_are_chosen_and_blended() {
    let nearest = Texture { normalized_coordinates: true, max_level: 2.0, ..Texture::default() };
    let linear = Texture { linear_level_filter: true, ..nearest };
    let at = |texture, mode, operands| {
        fetch(
            texture,
            &[[4, 1, 1], [2, 1, 1], [1, 1, 1]],
            &format!("tex.{mode}.1d.v4.f32.f32"),
            &format!("[%d0, {{0.625}}], {operands}"),
        )[0]
    };
    assert_eq!(
        [at(nearest, "level", "0.25"), at(nearest, "level", "0.75"), at(nearest, "level", "9.0")],
        [30.0, 60.0, 70.0]
    );
    assert_eq!([at(linear, "level", "0.5"), at(linear, "grad", "{0.5}, {0.1}")], [45.0, 60.0]);
    assert_eq!(at(Texture { level_bias: 1.0, ..nearest }, "level", "0.0"), 60.0);
}

#[test]
fn formats_are_extended_or_normalized() {
    let floats = |values: [f32; 4]| values.map(f32::to_bits);
    let cases = [
        (U8, 4, false, [0x00, 0xff, 0x80, 0xc0]),
        (S8, 4, false, [0, !0, !127, !63]),
        (U8, 4, true, floats([0.0, 1.0, 128.0 / 255.0, 192.0 / 255.0])),
        (S8, 4, true, floats([0.0, -1.0 / 127.0, -1.0, -64.0 / 127.0])),
        (S16, 2, false, [!255, 0xffff_c080, 0, 0]),
        (U16, 1, true, floats([65280.0 / 65535.0, 0.0, 0.0, 0.0])),
        (F16, 4, false, [0xffe0_0000, (-2.25f32).to_bits(), 1f32.to_bits(), 0]),
    ];
    for (format, channels, normalized_values, expected) in cases {
        let texture = Texture { format, channels, normalized_values, ..Texture::default() };
        let data =
            run(texture, &[[1; 3]], &[0xc080_ff00, 0x3c00], "tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%d0, {0}]");
        assert_eq!(data.unwrap()[..4], expected, "{format:?}");
    }
}

#[test]
fn surfaces_trap_clamp_or_give_zero() {
    let texture = Texture { format: U32, channels: 1, ..Texture::default() };
    let surface = |body| run(texture, &[[2, 2, 2]], &[1, 2, 3, 4, 5, 6, 7, 8], body);
    let loads = "suld.b.3d.b32.trap %r0, [%d0, {4, 0, 1, 0}]; suld.b.a2d.b32.clamp %r1, [%d0, {1, 400, -3, 0}];
        suld.b.2d.b32.zero %r2, [%d0, {8, 0}]; suq.height.b32 %r3, [%d0]";
    assert_eq!(surface(loads).unwrap()[..4], [6, 6, 0, 2]);
    let stores = "sust.b.2d.v2.b32.trap [%d0, {0, 1}], {30, 40}; sust.b.1d.b32.zero [%d0, {-4}], 9; sured.b.add.1d.u32.clamp [%d0, {64}], 18";
    assert_eq!(surface(stores).unwrap()[TEXELS..], [1, 20, 30, 40, 5, 6, 7, 8]);
    assert!(matches!(
        surface("suld.b.2d.b32.trap %r0, [%d0, {0, 2}]").unwrap_err().kind,
        FaultKind::IllegalAddress { .. }
    ));
    let no_object = surface("tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [%d0+512, {0}]");
    assert!(matches!(no_object.unwrap_err().kind, FaultKind::IllegalInstruction(_)));
}

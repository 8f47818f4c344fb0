//! The `.approx` functions stay within the ISA's error, measured against the host's binary64 functions.

use crate::machine::{Machine, module};
use ptx_jit::{Engine, Module};
use std::f32::consts::PI;

const SAMPLES: usize = 1 << 16;
const EDGES: [f32; 12] =
    [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 1.0, -1.0, 1e-40, -1e-40, f32::MAX, -126.0, 128.0];

/// Tries edge values, random bits, and random values in `-span..span`. `allowed` takes the input and the exact result.
fn check(instruction: &str, span: f32, exact: fn(f64) -> f64, allowed: fn(f64, f64) -> f64) {
    let mut rng = fastrand::Rng::with_seed(7);
    let random =
        (0..).map(|index| if index % 4 == 0 { f32::from_bits(rng.u32(..)) } else { (rng.f32() * 2.0 - 1.0) * span });
    let inputs: Vec<f32> = EDGES.into_iter().chain(random).take(SAMPLES).collect();
    let body = format!(
        "next: ld.global.f32 %r0, [%mine]; {instruction} %r0, %r0; st.global.f32 [%mine], %r0;
        add.u64 %mine, %mine, 256; add.u32 %id, %id, 64; setp.lt.u32 %p0, %id, {SAMPLES}; @%p0 bra next;"
    );
    let flush =
        |x: f64| if instruction.contains("ftz") && x.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(x) } else { x };
    let module = Module::new(vec![module("", &body)]).unwrap();
    for engine in [Engine::Interpreter, Engine::Jit, Engine::Avx2] {
        let results = Machine::new().run_on(engine, &module, 64, bytemuck::cast_slice(&inputs)).unwrap();
        for (&input, found) in inputs.iter().zip(results.into_iter().map(f32::from_bits)) {
            let (x, wanted) = (flush(input.into()), flush(exact(flush(input.into()))));
            let is_special = x == 0.0 || !x.is_finite() || !(wanted as f32).is_finite();
            let is_right = match is_special {
                true => found.to_bits() == (wanted as f32).to_bits() || (found.is_nan() && wanted.is_nan()),
                false => (f64::from(found) - wanted).abs() <= allowed(x, wanted),
            };
            assert!(is_right, "{instruction} of {input:e} is {found:e} on {engine:?}, not {wanted:e}");
        }
    }
}

fn last_place(value: f64) -> f64 {
    let magnitude = (value as f32).abs();
    f64::from(magnitude.next_up() - magnitude)
}

#[test]
fn exponentials_and_logarithms() {
    for flush in ["", ".ftz"] {
        check(&format!("ex2.approx{flush}.f32"), 160.0, f64::exp2, |_, exact| 2.0 * last_place(exact));
        check(&format!("lg2.approx{flush}.f32"), 2.5, f64::log2, |_, exact| 2f64.powi(-22) * exact.abs().max(1.0));
    }
    check("tanh.approx.f32", 4.0, f64::tanh, |_, exact| 2f64.powi(-11) * exact.abs());
}

#[test]
fn sines_and_cosines() {
    let allowed = |x: f64, _| match x.abs() as f32 / PI {
        ..=2.0 => 2f64.powf(-20.5),
        ..=100.0 => 2f64.powf(-14.7),
        _ => 2.000001,
    };
    for (flush, span) in [("", 2.0 * PI), (".ftz", 100.0 * PI)] {
        check(&format!("sin.approx{flush}.f32"), span, f64::sin, allowed);
        check(&format!("cos.approx{flush}.f32"), span, f64::cos, allowed);
    }
}

#[test]
fn roots_and_reciprocals() {
    for flush in ["", ".ftz"] {
        check(&format!("rcp.approx{flush}.f32"), 9.0, f64::recip, |_, exact| last_place(exact));
        check(&format!("sqrt.approx{flush}.f32"), 9.0, f64::sqrt, |_, exact| 2f64.powi(-23) * exact);
        check(&format!("rsqrt.approx{flush}.f32"), 9.0, |x| x.sqrt().recip(), |_, exact| 2f64.powf(-22.9) * exact);
    }
}

//! Constructs plane rotations, with the conventions of the reference BLAS.

use crate::Value;

/// The rotation that turns `(a, b)` into `(r, 0)`: gives `r`, a number from which the rotation can be rebuilt, the
/// cosine and the sine.
pub fn real_givens(a: f64, b: f64) -> [f64; 4] {
    if b == 0.0 {
        return [a, 0.0, 1.0, 0.0];
    }
    let a_leads = a.abs() > b.abs();
    let r = a.hypot(b).copysign(if a_leads { a } else { b });
    let (cosine, sine) = (a / r, b / r);
    [
        r,
        if a_leads {
            sine
        } else if cosine == 0.0 {
            1.0
        } else {
            1.0 / cosine
        },
        cosine,
        sine,
    ]
}

/// As [`real_givens`], but `b` stays as it is.
pub fn complex_givens(a: Value, b: Value) -> [Value; 4] {
    if a == Value::ZERO {
        return [b, b, Value::ZERO, Value::ONE];
    }
    let (length, direction) = (a.norm().hypot(b.norm()), a / a.norm());
    [direction * length, b, (a.norm() / length).into(), direction * b.conj() / length]
}

/// The rows of the matrix that five parameters stand for: a flag, then the matrix by columns, some of it implied.
pub fn modified_matrix([flag, h11, h21, h12, h22]: [f64; 5]) -> [f64; 4] {
    match flag {
        -2.0 => [1.0, 0.0, 0.0, 1.0],
        ..0.0 => [h11, h12, h21, h22],
        0.0 => [1.0, h12, h21, 1.0],
        _ => [h11, 1.0, -1.0, h22],
    }
}

/// The rotation without square roots that zeroes the second element of `(x * sqrt(d1), y * sqrt(d2))`. Gives the new
/// `d1`, `d2` and `x`, and then the parameters.
pub fn modified_givens([d1, d2, x, y]: [f64; 4]) -> [f64; 8] {
    /// Scale factors are kept within the square of this, and of its reciprocal.
    const RANGE: f64 = 4096.0;
    let (p1, p2) = (d1 * x, d2 * y);
    let first_leads = (p1 * x).abs() > (p2 * y).abs();
    let (mut parameters, u, [d1_new, d2_new, x_new]) = match first_leads {
        true => ([0.0, 1.0, -y / x, p2 / p1, 1.0], 1.0 + p2 / p1 * (y / x), [d1, d2, x]),
        false => ([1.0, p1 / p2, -1.0, 1.0, x / y], 1.0 + p1 / p2 * (x / y), [d2, d1, y]),
    };
    if d1 >= 0.0 && p2 == 0.0 {
        return [d1, d2, x, -2.0, 1.0, 0.0, 0.0, 1.0];
    }
    if d1 < 0.0 || if first_leads { u <= 0.0 } else { p2 * y < 0.0 } {
        return [0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0];
    }
    let (mut scales, mut x) = ([d1_new / u, d2_new / u], x_new * u);
    for (row, scale) in scales.iter_mut().enumerate() {
        while *scale != 0.0 && scale.is_finite() && (scale.abs() <= RANGE.powi(-2) || scale.abs() >= RANGE.powi(2)) {
            let factor = if scale.abs() < 1.0 { 1.0 / RANGE } else { RANGE };
            *scale /= factor * factor;
            parameters[0] = -1.0;
            parameters[1 + row] *= factor;
            parameters[3 + row] *= factor;
            x *= if row == 0 { factor } else { 1.0 };
        }
    }
    let [flag, h11, h21, h12, h22] = parameters;
    [scales[0], scales[1], x, flag, h11, h21, h12, h22]
}

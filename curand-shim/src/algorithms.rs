//! The generators of cuRAND's device API, as one thread runs them.
//!
//! XORWOW is Marsaglia's (2003), MRG32k3a L'Ecuyer's (1999), and Philox that of Salmon and others (2011).

use std::array::from_fn;
use std::f32::consts::TAU;

const WORD: f64 = (1u64 << 32) as f64;

/// One thread's random words, and the numbers made of them.
pub trait Source: Clone + Send + 'static {
    fn word(&mut self) -> u32;

    /// In (0, 1].
    fn uniform(&mut self) -> f32 {
        (self.word() as f32 + 0.5) / WORD as f32
    }

    fn uniform_double(&mut self) -> f64 {
        ((u64::from(self.word()) ^ u64::from(self.word()) << 21) as f64 + 0.5) / (1u64 << 53) as f64
    }

    /// By the method of Box and Muller.
    fn normals(&mut self) -> [f32; 2] {
        let radius = (-2.0 * self.uniform().ln()).sqrt();
        <[f32; 2]>::from((self.uniform() * TAU).sin_cos()).map(|side| side * radius)
    }

    fn normal_doubles(&mut self) -> [f64; 2] {
        let radius = (-2.0 * self.uniform_double().ln()).sqrt();
        <[f64; 2]>::from((self.uniform_double() * std::f64::consts::TAU).sin_cos()).map(|side| side * radius)
    }
}

/// A generator whose step is a matrix, so that powers of the matrix skip ahead.
pub trait Linear: Source {
    /// A subsequence has 2 to this power of steps.
    const SUBSEQUENCE_BITS: u32;
    type Jump;

    fn seeded(seed: u64) -> Self;
    fn one_step() -> Self::Jump;
    fn doubled(jump: &Self::Jump) -> Self::Jump;
    fn jump(&mut self, jump: &Self::Jump);

    fn skip(&mut self, steps: u64) {
        let mut jump = Self::one_step();
        for bit in 0..u64::BITS - steps.leading_zeros() {
            if steps >> bit & 1 == 1 {
                self.jump(&jump);
            }
            jump = Self::doubled(&jump);
        }
    }

    /// The same place in this subsequence and each later one.
    fn subsequences(mut self) -> impl Iterator<Item = Self> {
        let jump = (0..Self::SUBSEQUENCE_BITS).fold(Self::one_step(), |jump, _| Self::doubled(&jump));
        std::iter::repeat_with(move || {
            let current = self.clone();
            self.jump(&jump);
            current
        })
    }
}

#[derive(Clone)]
pub struct Xorwow {
    bits: [u32; 5],
    counter: u32,
}

/// What becomes of each of the state's bits, and what is added to the counter.
pub struct XorwowJump([[u32; 5]; 160], u32);

impl XorwowJump {
    fn image(&self, bits: [u32; 5]) -> [u32; 5] {
        self.0.iter().enumerate().fold([0; 5], |sum, (bit, image)| {
            let mask = (bits[bit / 32] >> (bit % 32) & 1).wrapping_neg();
            from_fn(|word| sum[word] ^ image[word] & mask)
        })
    }
}

impl Source for Xorwow {
    fn word(&mut self) -> u32 {
        let [oldest, b, c, d, newest] = self.bits;
        let mixed = oldest ^ oldest >> 2;
        self.bits = [b, c, d, newest, newest ^ newest << 4 ^ mixed ^ mixed << 1];
        self.counter = self.counter.wrapping_add(362437);
        self.bits[4].wrapping_add(self.counter)
    }
}

impl Linear for Xorwow {
    const SUBSEQUENCE_BITS: u32 = 67;
    type Jump = XorwowJump;

    fn seeded(seed: u64) -> Self {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1099087573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2591861531);
        let bits = [
            low.wrapping_add(123456789),
            low ^ 362436069,
            high.wrapping_add(521288629),
            high ^ 88675123,
            low.wrapping_add(5783321),
        ];
        Self { bits, counter: low.wrapping_add(high).wrapping_add(6615241) }
    }

    fn one_step() -> XorwowJump {
        let after = |bit: usize| {
            let mut state = Self { bits: from_fn(|word| u32::from(word == bit / 32) << (bit % 32)), counter: 0 };
            state.word();
            state
        };
        XorwowJump(from_fn(|bit| after(bit).bits), after(0).counter)
    }

    fn doubled(jump: &XorwowJump) -> XorwowJump {
        XorwowJump(jump.0.map(|bits| jump.image(bits)), jump.1.wrapping_mul(2))
    }

    fn jump(&mut self, jump: &XorwowJump) {
        *self = Self { bits: jump.image(self.bits), counter: self.counter.wrapping_add(jump.1) };
    }
}

/// The last three values of each of its two recurrences.
#[derive(Clone)]
pub struct Mrg32k3a([[u32; 3]; 2]);

const MODULI: [u64; 2] = [(1 << 32) - 209, (1 << 32) - 22853];

fn dot(half: usize, left: [u32; 3], right: [u32; 3]) -> u32 {
    ((0..3).map(|at| u64::from(left[at]) * u64::from(right[at]) % MODULI[half]).sum::<u64>() % MODULI[half]) as u32
}

impl Mrg32k3a {
    /// From 1 to the first modulus.
    fn next(&mut self) -> f64 {
        let [x, y] = self.0.map(|values| values.map(u64::from));
        let first = (1403580 * x[1] + 810728 * (MODULI[0] - x[0])) % MODULI[0];
        let second = (527612 * y[2] + 1370589 * (MODULI[1] - y[0])) % MODULI[1];
        self.0 = [[x[1], x[2], first], [y[1], y[2], second]].map(|values| values.map(|value| value as u32));
        (first + if first <= second { MODULI[0] } else { 0 } - second) as u32 as f64
    }
}

impl Source for Mrg32k3a {
    fn word(&mut self) -> u32 {
        (self.next() * 1.000000048662) as u32
    }

    fn uniform(&mut self) -> f32 {
        self.uniform_double() as f32
    }

    /// cuRAND's factor is a rounding above the reciprocal of the modulus.
    fn uniform_double(&mut self) -> f64 {
        self.next() * 2.328306549837829e-10
    }
}

impl Linear for Mrg32k3a {
    const SUBSEQUENCE_BITS: u32 = 76;
    /// For each recurrence, the columns of its matrix.
    type Jump = [[[u32; 3]; 3]; 2];

    fn seeded(seed: u64) -> Self {
        let factors = if seed == 0 { [1; 2] } else { [seed as u32 ^ 0x5555_5555, (seed >> 32) as u32 ^ 0xaaaa_aaaa] };
        Self(from_fn(|half| from_fn(|at| (u64::from(factors[(half + at) % 2]) * 12345 % MODULI[half]) as u32)))
    }

    fn one_step() -> Self::Jump {
        let after = |unit: usize| {
            let mut state = Self([from_fn(|at| u32::from(at == unit)); 2]);
            state.next();
            state.0
        };
        from_fn(|half| from_fn(|column| after(column)[half]))
    }

    fn doubled(jump: &Self::Jump) -> Self::Jump {
        let image = |column: usize| {
            let mut state = Self(jump.map(|matrix| matrix[column]));
            state.jump(jump);
            state.0
        };
        from_fn(|half| from_fn(|column| image(column)[half]))
    }

    fn jump(&mut self, jump: &Self::Jump) {
        self.0 = from_fn(|half| from_fn(|row| dot(half, jump[half].map(|column| column[row]), self.0[half])));
    }
}

/// Philox 4x32 with ten rounds.
#[derive(Clone)]
pub struct Philox {
    seed: u64,
    subsequence: u64,
    block: u64,
    words: [u32; 4],
    used: usize,
}

impl Philox {
    /// At the start of a block of four words.
    pub fn at(seed: u64, subsequence: u64, block: u64) -> Self {
        Self { seed, subsequence, block, words: [0; 4], used: 4 }
    }
}

impl Source for Philox {
    #[inline(always)]
    fn word(&mut self) -> u32 {
        if self.used == 4 {
            let halves = |value: u64| [value as u32, (value >> 32) as u32];
            let (mut key, [mut a, mut b], [mut c, mut d]) =
                (halves(self.seed), halves(self.block), halves(self.subsequence));
            for _ in 0..10 {
                let (left, right) = (halves(u64::from(a) * 0xd251_1f53), halves(u64::from(c) * 0xcd9e_8d57));
                [a, b, c, d] = [right[1] ^ b ^ key[0], right[0], left[1] ^ d ^ key[1], left[0]];
                key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
            }
            (self.words, self.used, self.block) = ([a, b, c, d], 0, self.block.wrapping_add(1));
        }
        self.used += 1;
        self.words[self.used - 1]
    }
}

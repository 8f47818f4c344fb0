//! Keeps the caller's floating-point mode out of our arithmetic, and ours out of the caller's.

/// The CPU rounds to nearest and keeps denormals while this lives.
pub struct DefaultFloatMode(control::Word);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let saved = control::read();
        if saved & !control::FLAGS != control::DEFAULT {
            control::write(control::DEFAULT);
        }
        Self(saved)
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        if control::read() != self.0 {
            control::write(self.0);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    pub const DEFAULT: Word = 0x1f80;
    pub const FLAGS: Word = 0x3f;

    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: stores MXCSR in a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default, or one that the thread had before.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    pub const DEFAULT: Word = 0;
    pub const FLAGS: Word = 0;

    pub fn read() -> Word {
        let word;
        // SAFETY: reads FPCR.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default, or one that the thread had before.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

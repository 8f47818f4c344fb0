//! Answers the challenge with which NVIDIA's runtime checks its driver.
//!
//! The constants and the message's layout were published by ZLUDA (<https://github.com/vosen/ZLUDA>).

use super::{RUNTIME, Slot, guard, table};
use crate::prelude::*;
use device::attributes::pci_address;
use hmac::{Mac, SimpleHmac};

pub(super) static TABLE: [Slot; 3] = table(&[(1, respond as _)]);

const KEY: u128 = 0x146addae_53a9a752_aa084136_0bf55a9f;
const FIXED_ANSWERS: [u128; 2] = [0x5c67cb03_1c184133_e8d14c1f_aa83d38e, 0x5c67cb03_1c184118_e8d14c1f_aa83d38e];

extern "C" fn respond(code: u32, time: u64, answer: Ptr<[u8; 16]>) -> u32 {
    guard("handshake", || {
        if let Some(fixed) = FIXED_ANSWERS.get(code as usize % 10) {
            return answer.write(fixed.to_be_bytes());
        }
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() } as u32;
        let words = [device::attributes::DRIVER_VERSION as u32, code, std::process::id(), thread];
        let long_words = [RUNTIME.as_ptr() as u64, TABLE.as_ptr() as u64, TABLE[1].0 as u64, time];
        let devices =
            machine().devices.iter().map(|found| (device::settings::uuid(found.index), pci_address(found.index)));
        answer.write(sign(words, long_words, devices)?)
    })
}

fn sign(
    words: [u32; 4],
    long_words: [u64; 4],
    devices: impl Iterator<Item = ([u8; 16], [i32; 3])>,
) -> Result<[u8; 16]> {
    let mut mac = SimpleHmac::<md2::Md2>::new_from_slice(&KEY.to_be_bytes()).map_err(|_| Error::Unknown)?;
    mac.update(words.map(u32::to_le_bytes).as_flattened());
    mac.update(long_words.map(u64::to_le_bytes).as_flattened());
    for (uuid, pci) in devices {
        mac.update(&uuid);
        mac.update(pci.map(i32::to_le_bytes).as_flattened());
    }
    Ok(mac.finalize().into_bytes().into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn gives_the_known_answers() {
        let words = [13000, 12092, 0x1234, 0x89abcdef];
        let long_words = [0x7f0000001000, 0x7f0000002000, 0x7f0000003000, 1700000000];
        let device = |index: u8| (std::array::from_fn(|byte| index * 16 + byte as u8), [3, 1 + index as i32, 2]);
        let answer = |count| super::sign(words, long_words, (0..count).map(device)).map(u128::from_be_bytes);
        assert_eq!(answer(1), Ok(0xd094159f4bcc31feac04cb1902e57d22));
        assert_eq!(answer(2), Ok(0x07fa7696b66fe6cb4dd0230c820b08bc));
    }
}

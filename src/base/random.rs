//! Random bytes from the operating system.

pub fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    fill_randomly(&mut buffer);
    hex::encode(buffer)
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut buffer = [0; N];
    fill_randomly(&mut buffer);
    buffer
}

fn fill_randomly(buffer: &mut [u8]) {
    getrandom::fill(buffer).expect("Linux always has random bytes");
}

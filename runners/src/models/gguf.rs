//! The header of a GGUF file, version 3.

const ALIGNMENT: u64 = 32;
pub const BLOCK: usize = 32;

pub enum Field<'a> {
    Count(u32),
    Real(f32),
    Flag(bool),
    Text(&'a str),
    Texts(&'a [String]),
    Integers(&'a [i32]),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    F32 = 0,
    F16 = 1,
    /// Blocks of [`BLOCK`] signed bytes, each after its scale as an F16.
    Q8 = 8,
    Bf16 = 30,
}

impl Number {
    /// The size in bytes of `count` numbers of this type.
    pub fn bytes(self, count: u64) -> u64 {
        match self {
            Self::F32 => 4 * count,
            Self::F16 | Self::Bf16 => 2 * count,
            Self::Q8 => count + 2 * (count / BLOCK as u64),
        }
    }
}

pub struct Tensor<'a> {
    pub name: &'a str,
    /// The tensor's dimensions, outermost first.
    pub shape: &'a [u64],
    pub number: Number,
}

/// The zeros that follow `length` bytes of header or of a tensor.
pub fn padding(length: u64) -> Vec<u8> {
    vec![0; (length.next_multiple_of(ALIGNMENT) - length) as usize]
}

/// Everything before the tensors' data, which follow in the same order.
pub fn header(fields: &[(&str, Field)], tensors: &[Tensor]) -> Vec<u8> {
    let mut out = Bytes(b"GGUF".to_vec());
    out.word(3).long(tensors.len() as u64).long(fields.len() as u64);
    for (key, field) in fields {
        out.text(key);
        match field {
            Field::Count(count) => out.word(4).word(*count),
            Field::Real(real) => out.word(6).word(real.to_bits()),
            Field::Flag(flag) => out.word(7).raw(&[u8::from(*flag)]),
            Field::Text(text) => out.word(8).text(text),
            Field::Texts(all) => {
                all.iter().fold(out.word(9).word(8).long(all.len() as u64), |out, s| out.text(s))
            }
            Field::Integers(all) => {
                let out = out.word(9).word(5).long(all.len() as u64);
                all.iter().fold(out, |out, n| out.raw(&n.to_le_bytes()))
            }
        };
    }
    let mut offset = 0;
    for Tensor { name, shape, number } in tensors {
        out.text(name).word(shape.len() as u32);
        shape.iter().rev().fold(&mut out, |out, &side| out.long(side));
        out.word(*number as u32).long(offset);
        offset += number.bytes(shape.iter().product()).next_multiple_of(ALIGNMENT);
    }
    let zeros = padding(out.0.len() as u64);
    [out.0, zeros].concat()
}

struct Bytes(Vec<u8>);

impl Bytes {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn word(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn long(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.long(text.len() as u64).raw(text.as_bytes())
    }
}

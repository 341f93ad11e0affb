//! The ways in which common programs write a value.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use super::unwrapped::{LINE, Unwrapped};

pub(crate) fn of(value: &str) -> Vec<Vec<u8>> {
    let mut forms = vec![hex::encode(value), hex::encode_upper(value)];
    forms.extend(base64_forms(value));
    forms.extend(percent_forms(value));
    // A terminal turns each newline into two bytes.
    let unix = value.replace("\r\n", "\n");
    for plain in [value.to_owned(), unix.replace('\n', "\r\n"), unix] {
        forms.extend(json_forms(&plain));
        forms.push(plain);
    }
    forms.sort();
    forms.dedup();
    // Whether a form's first line break is taken for a wrap depends on what precedes the form.
    let unwrapped = |form: &String| {
        [" ", "A"].map(|before| {
            let raw = before.repeat(LINE) + form;
            Unwrapped::new(raw.as_bytes(), LINE, true).text.into_owned()
        })
    };
    forms.iter().flat_map(unwrapped).collect()
}

/// A value in base64: alone, and at each alignment inside a longer text, less the characters that
/// its neighbours share.
fn base64_forms(value: &str) -> Vec<String> {
    let inside = |shift: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(shift) + value);
        encoded[(shift * 8).div_ceil(6)..(shift + value.len()) * 8 / 6].to_owned()
    };
    let variants = |form: String| {
        let url_safe = form.replace('+', "-").replace('/', "_");
        let in_query = form.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D");
        [url_safe, in_query, form.replace('/', "\\/"), form]
    };
    let forms = [BASE64_STANDARD.encode(value), inside(0), inside(1), inside(2)];
    forms.into_iter().flat_map(variants).collect()
}

/// A value in percent encoding. Encoders differ in the punctuation that they keep, in letter case
/// and in how they write a space.
fn percent_forms(value: &str) -> Vec<String> {
    let mut forms = vec![value.bytes().map(|byte| format!("%{byte:02X}")).collect()];
    for kept in ["", "-._~", "-._~/", "-._*", "-._~!'()*", "-._~!'()*;/?:@&=+$,#"] {
        for upper in [true, false] {
            let encode = |byte: u8| match byte {
                _ if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) => {
                    char::from(byte).to_string()
                }
                _ if upper => format!("%{byte:02X}"),
                _ => format!("%{byte:02x}"),
            };
            let form: String = value.bytes().map(encode).collect();
            forms.extend([form.replace("%20", "+"), form]);
        }
    }
    forms
}

/// A value escaped as JSON once and twice, since an agent's output is JSON that often quotes JSON.
fn json_forms(value: &str) -> Vec<String> {
    let escape = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let plain = escape(value);
    let numbered = |chosen: fn(char) -> bool| {
        let units = |letter: char| letter.encode_utf16(&mut [0; 2]).to_vec();
        let number = |letter| units(letter).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        plain.chars().map(|c| if chosen(c) { number(c) } else { c.to_string() }).collect::<String>()
    };
    let ascii = numbered(|letter| !letter.is_ascii());
    let html_safe = numbered(|letter| "<>&".contains(letter));
    let once = [ascii.replace('/', "\\/"), plain.replace('/', "\\/"), ascii, html_safe, plain];
    once.into_iter().flat_map(|form| [escape(&form), form]).collect()
}

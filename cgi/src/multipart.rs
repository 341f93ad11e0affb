//! Reads a form that holds files, as browsers send it.

/// A boundary has at most 70 characters, after its two hyphens.
const BOUNDARY_BYTES: usize = 72;

/// What stands before and after the first `mark`.
fn split<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(mark.len()).position(|window| window == mark)?;
    Some((&bytes[..at], &bytes[at + mark.len()..]))
}

/// Adds the form's fields, and its files with their names. `None` if it is malformed or cut short.
pub fn read(
    body: &[u8],
    fields: &mut Vec<(String, String)>,
    files: &mut Vec<(String, Vec<u8>)>,
) -> Option<()> {
    let (boundary, mut rest) = split(body, b"\r\n").filter(|it| it.0.len() <= BOUNDARY_BYTES)?;
    let end = [&b"\r\n"[..], boundary].concat();
    loop {
        let (part, after) = split(rest, &end)?;
        let (head, content) = split(part, b"\r\n\r\n")?;
        let head = String::from_utf8_lossy(head);
        let parameter = |name: &str| {
            let value = head.split_once(&format!("; {name}=\""))?.1.split_once('"')?.0;
            Some(value.replace("%22", "\""))
        };
        match parameter("filename") {
            // A file input that was left empty is sent too.
            Some(name) if name.is_empty() => {}
            Some(name) => files.push((name, content.to_vec())),
            None => fields.push((parameter("name")?, String::from_utf8_lossy(content).into())),
        }
        if after.starts_with(b"--") {
            return Some(());
        }
        rest = after.strip_prefix(b"\r\n")?;
    }
}

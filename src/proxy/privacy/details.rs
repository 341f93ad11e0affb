//! Finds personal details by their shape, erring towards leaving source code alone.

use std::net::Ipv4Addr;
use std::ops::Range;

use regex_lite::Regex;

const PHONE: &str = r"(?x)^(?:
      \+[1-9]\d{0,2} (?:[\x20.-]?\(\d{1,4}\)[\x20.-]?|[\x20.-]) \d{1,10} (?:[\x20.-]\d{2,8}){0,4}
    | \+[1-9]\d{10,13}
    | (?:1[\x20-])? \([2-9]\d\d\)\x20? \d{3}[\x20.-]\d{4}
    | (?:1-)? [2-9]\d\d-\d{3}-\d{4}
    | [2-9]\d\d\.\d{3}\.\d{4}
    | 0[1-9](?:\d\x20\d{4}|\d\d\x20\d{3})\x20\d{4}
    | 0[1-9]\d{1,3}\x20\d{6,8} | 0[1-9](?:\x20\d\d){4}
)\b";

/// `WORD` is a capitalised word.
const ADDRESS: &str = r"(?x)^(?:
      (?: \d{1,5}[A-Za-z]?\x20 (?:(?:WORD|\d{1,3}(?:st|nd|rd|th)|[NSEW]{1,2})\.?\x20){1,4}
          (?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Way
            |Square|Terrace|Parkway|Pkwy|Highway|Hwy|Crescent|Gardens)\b (?:\x20[NS][EW]\b)?
        | P\.?O\.?\x20Box\x20\d{1,6}\b )
      (?: \.?,?\x20(?:Apt\.?|Suite|Unit|Flat)\x20\w{1,5}\b )?
      (?: \.?,(?:\x20WORD){1,3},?\x20 (?:[A-Z]{2}\x20\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]?\x20\d[A-Z]{2})\b )?
    | (?: \d{1,4},?\x20(?:[Rr]ue|avenue|boulevard)\x20(?:(?:de|du|des|la)\x20){0,2}WORD(?:\x20WORD){0,2}
        | WORD(?:straße|strasse|str\.|gasse|platz|allee|straat|\x20Straße)\x20\d{1,4}[a-z]?\b )
      (?: ,\x20\d{4,5}\x20WORD )?
)";
const WORD: &str = r"[A-ZÀ-Þ][a-zß-ÿ][A-Za-zÀ-ÿ'-]{0,30}";

/// The endings that count, beside the countries' two letters. Allowing any ending would match
/// `x@self.weight`.
const DOMAIN_ENDINGS: &str = "com org net edu gov mil int info biz name pro dev app xyz email \
    mail online site tech cloud page blog shop store club social team systems studio agency \
    design digital network space world zone eus cat example test invalid local internal";

pub(crate) type Found = Vec<(Range<usize>, &'static str)>;

pub(crate) struct Finder {
    /// The names to hide, longest first.
    names: Vec<String>,
    phone: Regex,
    address: Regex,
}

impl Finder {
    pub(crate) fn new(names: &[String]) -> Finder {
        let parts = names.iter().flat_map(|name| name.split(needs_escape)).map(str::trim);
        let mut names: Vec<_> = parts.filter(|part| part.len() > 1).map(String::from).collect();
        names.sort_by_key(|name| usize::MAX - name.len());
        let compile = |pattern: &str| Regex::new(pattern).expect("the pattern is a constant");
        Finder { names, phone: compile(PHONE), address: compile(&ADDRESS.replace("WORD", WORD)) }
    }

    /// Each detail's range and kind, in order.
    pub(crate) fn find(&self, text: &str) -> Found {
        if is_encoded(text) {
            return Vec::new();
        }
        let (mut found, mut end) = (self.scan(text), 0);
        while let Some(start) = text[end..].find("://").map(|at| end + at) {
            let ends_url = |it: char| it.is_whitespace() || needs_escape(it);
            end = text[start..].find(ends_url).map_or(text.len(), |at| start + at);
            if text[start..end].contains(['%', '+']) {
                let encoded = self.find_in_url(&text[start..end]).into_iter();
                found.extend(encoded.map(|(it, kind)| (start + it.start..start + it.end, kind)));
            }
        }
        found.sort_by_key(|(place, _)| place.start);
        // Two readings of a URL may find parts of one detail.
        found.dedup_by(|(later, _), (earlier, _)| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        found
    }

    /// The details that a server would read in a URL, by their ranges in it as it is written.
    pub(super) fn find_in_url(&self, url: &str) -> Found {
        let (plain, places) = decode(url);
        let found = self.scan(&plain).into_iter();
        found.map(|(it, kind)| (places[it.start]..places[it.end], kind)).collect()
    }

    fn scan(&self, text: &str) -> Found {
        let (mut found, mut at) = (Vec::new(), 0);
        while let Some(letter) = text[at..].chars().next() {
            let (before, rest) = text.split_at(at);
            // In quoted text, the `n` of `\n` is no part of the next word.
            let escaped = before.ends_with('\\') && "nrt".contains(letter);
            let starts_word = !before.ends_with(is_word)
                || ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
            match (starts_word && !escaped).then(|| self.at_start(before, rest)).flatten() {
                Some((length, kind)) => {
                    found.push((at..at + length, kind));
                    at += length;
                }
                None => at += letter.len_utf8(),
            }
        }
        found
    }

    fn at_start(&self, before: &str, rest: &str) -> Option<(usize, &'static str)> {
        let kind = |kind| move |length| (length, kind);
        email(rest)
            .filter(|_| !in_url_authority(before))
            .map(kind("EMAIL"))
            .or_else(|| self.phone(before, rest).map(kind("PHONE")))
            .or_else(|| self.address(rest).map(kind("ADDRESS")))
            .or_else(|| self.name(rest).map(kind("NAME")))
    }

    fn phone(&self, before: &str, rest: &str) -> Option<usize> {
        rest.starts_with(|c: char| c.is_ascii_digit() || "+(".contains(c)).then_some(())?;
        let number = self.phone.find(rest)?.as_str();
        let digits = number.bytes().filter(u8::is_ascii_digit).count();
        let joined = |side: &mut dyn Iterator<Item = char>| {
            side.next().is_some_and(|c| ".-".contains(c))
                && side.next().is_some_and(|c| c.is_ascii_alphanumeric())
        };
        let part_of_more =
            joined(&mut before.chars().rev()) || joined(&mut rest[number.len()..].chars());
        // A leading `+` may also begin a line that a diff adds, or a signed number.
        let unsigned = number.trim_start_matches('+');
        let arithmetic = unsigned.parse::<Ipv4Addr>().is_ok()
            || (unsigned.parse::<f64>().is_ok()
                && (unsigned.contains('.') || before.ends_with(['\n', ')', ']'])));
        ((9..=15).contains(&digits) && !part_of_more && !arithmetic).then_some(number.len())
    }

    fn address(&self, rest: &str) -> Option<usize> {
        rest.starts_with(|c: char| c.is_ascii_digit() || c.is_uppercase()).then_some(())?;
        self.address.find(rest).map(|found| found.end())
    }

    /// A name of one word must match in case too, or `Max` would take every `max`.
    fn name(&self, rest: &str) -> Option<usize> {
        let fits = |name: &&String| {
            rest.split_at_checked(name.len()).is_some_and(|(start, after)| {
                (start == *name || (name.contains(' ') && start.eq_ignore_ascii_case(name)))
                    && !after.starts_with(is_word)
            })
        };
        self.names.iter().find(fits).map(String::len)
    }
}

/// A URL without its escapes, and where in it each byte of that began, then its end.
pub(super) fn decode(url: &str) -> (String, Vec<usize>) {
    let (mut bytes, mut places, mut at) = (Vec::new(), Vec::new(), 0);
    let query = url.find('?').unwrap_or(url.len());
    while let Some(&byte) = url.as_bytes().get(at) {
        let digits = url.get(at + 1..at + 3).filter(|_| byte == b'%');
        let (byte, length) = match digits.and_then(|digits| hex::decode(digits).ok()) {
            Some(escaped) => (escaped[0], 3),
            None if byte == b'+' && at > query => (b' ', 1),
            None => (byte, 1),
        };
        bytes.push(byte);
        places.push(at);
        at += length;
    }
    places.push(at);
    // Each byte that is not UTF-8 becomes one `?`, so that the offsets stay right.
    let chunks = bytes.utf8_chunks();
    (chunks.map(|it| it.valid().to_owned() + &"?".repeat(it.invalid().len())).collect(), places)
}

fn email(rest: &str) -> Option<usize> {
    let run = |text: &str, most, marks: &str| -> usize {
        let letters = text.chars().take(most).take_while(|c| is_word(*c) || marks.contains(*c));
        letters.map(char::len_utf8).sum()
    };
    rest.starts_with(is_word).then_some(())?;
    let (local, after) = rest.split_at(run(rest, 64, ".+-"));
    let after = after.strip_prefix('@')?;
    let domain = after[..run(after, 255, ".-")].trim_end_matches(['.', '-']);
    let ending = domain.rsplit_once('.')?.1.to_ascii_lowercase();
    let country = ending.len() == 2 && ending.bytes().all(|byte| byte.is_ascii_alphabetic());
    let known = country || DOMAIN_ENDINGS.split(' ').any(|known| known == ending);
    let version = domain.split('.').take(2).all(|part| part.starts_with(|c: char| c.is_numeric()));
    let code = local == "git" || version || after[domain.len()..].starts_with('(');
    (known && !code).then_some(local.len() + 1 + domain.len())
}

/// What follows `https://` or `https://user:` is a login and a host, not an address.
fn in_url_authority(before: &str) -> bool {
    let user = before.strip_suffix(':').map(|before| before.trim_end_matches(is_word));
    user.unwrap_or(before).ends_with("://")
}

/// Scripts that put no spaces between words have no word boundaries to respect.
fn is_word(letter: char) -> bool {
    letter == '_' || (letter.is_alphanumeric() && letter < '\u{0e00}')
}

fn needs_escape(letter: char) -> bool {
    letter.is_control() || "\"\\".contains(letter)
}

/// Whether text is base64, such as an image or a signature, in which a short name turns up by
/// chance.
fn is_encoded(text: &str) -> bool {
    let data = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let data = data.map_or(text, |(_, data)| data);
    data.len() >= 200 && data.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/-_=".contains(&b))
}

//! Downloads one file from the model hub. It resumes where it stopped, and keeps the file only if
//! its hash is right.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::Response;

use super::{Result, at};

const ANSWER: Duration = Duration::from_secs(60);
/// A stalled transfer is noticed after this long. One that is moving simply resumes.
const STRETCH: Duration = Duration::from_secs(120);
/// Seconds between the tries at a model hub that says it is busy.
const PAUSES: [u64; 4] = [1, 3, 9, 27];
/// How many renamings of a repository are followed.
const MOVES: usize = 5;

pub fn get(agent: &ureq::Agent, url: &str, hash: Option<&str>, to: &Path, bar: bool) -> Result<()> {
    let wanted = hash.map_or_else(|| hubs_hash(agent, url, MOVES), |hash| Ok(hash.to_owned()))?;
    let file = File::options().create(true).append(true).open(to).map_err(at(to))?;
    let size = || file.metadata().map(|file| file.len()).map_err(at(to));
    let bar = if bar { ProgressBar::no_length() } else { ProgressBar::hidden() };
    if let Ok(style) = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
    {
        bar.set_style(style);
    }
    bar.set_message(url.rsplit('/').next().unwrap_or_default().to_owned());
    let mut furthest = size()?;
    while let Err(why) = resume(agent, url, &file, size()?, &bar) {
        if size()? <= furthest {
            return Err(why);
        }
        furthest = size()?;
    }
    bar.finish_and_clear();
    let got = sha256(to).map_err(at(to))?;
    if got != wanted {
        fs::remove_file(to).map_err(at(to))?;
        return Err(format!("{url} has SHA-256 {got}, not {wanted}, and was discarded"));
    }
    Ok(())
}

fn resume(agent: &ureq::Agent, url: &str, file: &File, had: u64, bar: &ProgressBar) -> Result<()> {
    let response = patiently(url, || {
        let mut request = agent.get(url).header("Accept-Encoding", "identity");
        if had > 0 {
            request = request.header("Range", format!("bytes={had}-"));
        }
        request.config().http_status_as_error(false).timeout_global(Some(STRETCH)).build().call()
    })?;
    let had = match response.status().as_u16() {
        206 => had,
        200 => file.set_len(0).map(|()| 0).map_err(|error| error.to_string())?,
        // The file has no bytes past those that we have. Its hash will show whether it is whole.
        416 => return Ok(()),
        status => return Err(format!("{url} answered {status}")),
    };
    bar.set_length(had.saturating_add(response.body().content_length().unwrap_or(0)));
    bar.set_position(had);
    let copied = io::copy(&mut bar.wrap_read(response.into_body().into_reader()), &mut &*file);
    copied.map(drop).map_err(|error| format!("{url}: {error}; fetch again to resume"))
}

/// Asks for a file's hash. The model hub states a large file's SHA-256 before it redirects to where
/// the file is stored.
fn hubs_hash(agent: &ureq::Agent, url: &str, moves: usize) -> Result<String> {
    let response = patiently(url, || {
        let request = agent.head(url).config().max_redirects(0).http_status_as_error(false);
        request.timeout_global(Some(ANSWER)).build().call()
    })?;
    if response.status().as_u16() >= 400 {
        return Err(format!("{url} answered {}", response.status().as_u16()));
    }
    let stated = ["x-linked-etag", "etag"].into_iter().find_map(|name| {
        let tag = response.headers().get(name)?.to_str().ok()?.trim_matches('"');
        (tag.len() == 64 && tag.bytes().all(|c| c.is_ascii_hexdigit())).then(|| tag.to_lowercase())
    });
    let moved = response.headers().get("location").and_then(|to| to.to_str().ok());
    if let (None, Some(to), 1..) = (&stated, moved, moves) {
        // A renamed repository is on the same hub, and only the hub's word for a hash counts.
        let hub = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let path = to.strip_prefix(&hub).unwrap_or(to);
        if path.starts_with('/') {
            return hubs_hash(agent, &format!("{hub}{path}"), moves - 1);
        }
    }
    stated.ok_or(format!("the hub states no SHA-256 for {url}; download it and name the file"))
}

/// Sends a request again, after a pause, for as long as the model hub says that it is busy.
fn patiently(
    url: &str,
    ask: impl Fn() -> std::result::Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let response = ask().map_err(|error| format!("{url}: {error}"))?;
        match (response.status().as_u16(), pauses.next()) {
            (429 | 500 | 502..=504, Some(seconds)) => sleep(Duration::from_secs(seconds)),
            _ => return Ok(response),
        }
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut block) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&block[..read]),
        }
    }
}

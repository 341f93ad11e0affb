//! Git's smart HTTP, for reading only, at `/ext/git/NAME.git`.

use std::io::Read;
use std::path::Path;
use std::process::Command;

use ocx2_cgi::{Request, Response};

use super::mirror::Mirror;
use crate::base::error::Result;
use crate::git::program;
use crate::hub::Hub;
use crate::node::Node;

/// The most bytes of a request, packed or unpacked.
const REQUEST_BYTES: u64 = 50_000_000;
const SERVICE: &str = "git-upload-pack";
/// The type of an error's text. Git shows its user only plain text, and Fossil would put that in
/// its skin if the type were in lower case.
const BARE_TEXT: &str = "Text/Plain";
/// The capabilities that are announced. Every git that we run has them, so none need be started to
/// list them.
const CAPABILITIES: &[u8] =
    b"000eversion 2\n0013ls-refs=unborn\n0012fetch=shallow\n0017object-format=sha1\n0000";
const NO_PUSH: &str = "This is a read-only export of a Fossil repository, so it takes no push. \
    To bring your commits in, run `ocx2 import YOUR-REPOSITORY` on the hub's host.";

/// A status, and the line that git shows its user.
#[derive(Debug, PartialEq)]
pub struct Refusal(pub u16, pub String);

#[derive(Debug, PartialEq)]
pub enum Asked {
    Refs,
    /// The first request of protocol version 2. `up` puts the client's `Git-Protocol` header in the
    /// query.
    Capabilities,
    /// A body of whole packets, and the version of the protocol that it speaks.
    Objects {
        packets: Vec<u8>,
        version: u8,
    },
}

fn refuse<T>(status: u16, why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(status, why.into()))
}

fn too_large<T>() -> Result<T, Refusal> {
    refuse(413, format!("A git request may hold at most {} MB.", REQUEST_BYTES / 1_000_000))
}

/// Reads a request for `NAME.git`. `body` is `None` if it was over the limit.
pub fn parse(name: &str, request: &Request, body: Option<Vec<u8>>) -> Result<Asked, Refusal> {
    let (repository, page) = request.path.split_once('/').unwrap_or((&request.path, ""));
    let hint = format!("Use `git clone` on {}/ext/git/{name}.git", request.root);
    if repository != name && repository.strip_suffix(".git") != Some(name) {
        return refuse(404, format!("There is no such repository. {hint}"));
    }
    match (&*request.method, page, request.parameter("service")) {
        (_, "git-receive-pack", _) | (_, _, Some("git-receive-pack")) => refuse(403, NO_PUSH),
        ("GET" | "HEAD", "info/refs", Some(SERVICE)) => match request.parameter("version") {
            Some("2") => Ok(Asked::Capabilities),
            _ => Ok(Asked::Refs),
        },
        ("POST", SERVICE, _) => {
            let packets = unpack(body.map_or_else(too_large, Ok)?)?;
            let version = version_of(&packets);
            let malformed = || refuse(400, "The request is not in git's protocol.");
            version.map_or_else(malformed, |version| Ok(Asked::Objects { packets, version }))
        }
        _ => refuse(404, format!("Only git's smart HTTP protocol is spoken here. {hint}")),
    }
}

/// Unpacks a body if it looks packed, since Fossil drops the header that would say so.
fn unpack(body: Vec<u8>) -> Result<Vec<u8>, Refusal> {
    if !body.starts_with(&[0x1f, 0x8b]) {
        return Ok(body);
    }
    let mut plain = Vec::new();
    match flate2::read::GzDecoder::new(&*body).take(REQUEST_BYTES + 1).read_to_end(&mut plain) {
        Ok(size) if size as u64 > REQUEST_BYTES => too_large(),
        Ok(_) => Ok(plain),
        Err(_) => refuse(400, "The request's gzip data is damaged."),
    }
}

/// Tells the protocol's version from the body, since Fossil drops the `Git-Protocol` header. Only
/// version 2 has commands.
fn version_of(mut packets: &[u8]) -> Option<u8> {
    let mut version = None;
    while !packets.is_empty() {
        let mut length = [0; 2];
        hex::decode_to_slice(packets.split_off(..4)?, &mut length).ok()?;
        let line = match usize::from(u16::from_be_bytes(length)) {
            0..=2 => &[][..],
            length => packets.split_off(..length.checked_sub(4)?)?,
        };
        version = version.max(Some(if line.starts_with(b"command=") { 2 } else { 0 }));
    }
    version
}

/// The NAME in `/ext/git/NAME.git`. Fossil passes on no URL that holds any other character.
pub(crate) fn served_name(repository: &Path) -> String {
    let is_barred = |it: char| !it.is_ascii_alphanumeric() && !"-._".contains(it);
    repository.file_stem().unwrap_or_default().to_string_lossy().replace(is_barred, "_")
}

pub(crate) fn answer(request: &Request) -> Result<Response> {
    let body = request.read_body(REQUEST_BYTES)?;
    let path = Path::new(&request.repository);
    let name = served_name(path);
    let said = |Refusal(status, why)| Response::new(status, BARE_TEXT, format!("{why}\n"));
    let asked = match parse(&name, request, body) {
        Ok(asked) => asked,
        Err(refusal) => return Ok(said(refusal)),
    };
    let served = Node::open().and_then(|node| Hub::open_stale(node, path)).and_then(|hub| {
        if request.capabilities.has('g') && request.capabilities.has('o') {
            return serve(&hub, asked);
        }
        let needs = "Cloning needs Fossil's capabilities `g` and `o`";
        Ok(if request.user != "nobody" {
            said(Refusal(403, format!("{needs}. Ask an admin of the hub for them.")))
        } else if hub.repo.setting("http_authentication_ok")?.is_some_and(|it| it == "1") {
            said(Refusal(401, format!("{needs}. Sign in with your Fossil login.")))
                .with("WWW-Authenticate", "Basic realm=\"Fossil\"")
        } else {
            let cure = "an admin turns on \"Allow HTTP_AUTHENTICATION\" on the hub's Access page";
            said(Refusal(403, format!("{needs}, and git cannot sign in until {cure}.")))
        })
    });
    // The cause may name the host's paths, so it goes only to the log.
    Ok(served.unwrap_or_else(|error| {
        tracing::warn!("{}", error.explained());
        said(Refusal(
            503,
            "The export failed. `ocx2 export FOLDER` on the hub's host says why.".into(),
        ))
    }))
}

fn serve(hub: &Hub, asked: Asked) -> Result<Response> {
    let upload_pack = |options: &[&str]| -> Result<Command> {
        let git = Mirror::of(hub)?.git;
        let mut command = git.command(&["upload-pack", "--stateless-rpc"]);
        command.args(options).arg(&git.0);
        Ok(command)
    };
    let (kind, body) = match asked {
        Asked::Capabilities => ("advertisement", CAPABILITIES.into()),
        Asked::Refs => {
            let refs = program::succeed(&mut upload_pack(&["--advertise-refs"])?, b"")?;
            ("advertisement", [&b"001e# service=git-upload-pack\n0000"[..], &refs].concat())
        }
        Asked::Objects { packets, version } => {
            let mut command = upload_pack(&[])?;
            command.env("GIT_PROTOCOL", format!("version={version}"));
            // Git tells the client what was wrong with a request, in the protocol itself.
            ("result", program::run(&mut command, &packets)?.stdout)
        }
    };
    let content_type = format!("application/x-{SERVICE}-{kind}");
    Ok(Response::new(200, &content_type, body).with("Cache-Control", "no-cache"))
}

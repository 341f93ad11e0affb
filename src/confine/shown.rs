//! The user's own things in a sandbox: installed programs, package managers' settings and certificates.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx2_protocol::values::{CERTIFICATES, HOME};
use ocx2_sandbox::{Access, Mount};

use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::base::hosts::authority;
use crate::confine::admit::reach_registry;
use crate::confine::sandbox::{RunSandbox, mount};
use crate::node::host::View;
use crate::node::host::known::KNOWN;
use crate::node::host::mirrors::system_certificates;
use crate::proxy::{Mirror, Mirrors, certificates_in};

const CERTIFICATE_FILE_BYTES: u64 = 16 << 20;

impl RunSandbox {
    /// `authority` is the certificate with which the proxy answers as a mirror, if it does.
    pub(crate) fn shown(&self, view: &View, authority: Option<&[u8]>) -> Result<Vec<Mount>> {
        let mut shown: Vec<_> =
            view.paths.iter().map(|path| (path.clone(), path.clone())).collect();
        for path in view.covered() {
            shown.push((self.blank_for(&path)?, path));
        }
        for (path, text) in &self.run.workspace.configuration {
            let file = self.kept(&ocx2_fossil::hash(text.as_bytes()), text.as_bytes())?;
            shown.push((file, Path::new(HOME).join(path.trim_start_matches("~/"))));
        }
        if self.run.process.env.values().any(|value| value.contains("$$certificates$$")) {
            let is_plain = authority.is_none() && self.run.workspace.certificates.is_empty();
            let file = match system_certificates().filter(|_| is_plain) {
                Some(system) => system.clone(),
                None => {
                    let name = if authority.is_some() { "step.pem" } else { "certificates.pem" };
                    let added = authority.map(pem).unwrap_or_default();
                    self.kept(name, &[self.trusted(), added].concat())?
                }
            };
            shown.push((file, CERTIFICATES.into()));
        }
        Ok(shown.into_iter().map(|(host, inside)| mount(host, inside, Access::ReadOnly)).collect())
    }

    /// The run's mirrors that the node's policy allows, as `host:port` and for the proxy.
    pub(crate) fn mirrors(&self) -> Result<(Vec<String>, Mirrors)> {
        let (policy, mut hosts, mut list) = (&self.node.policy, Vec::new(), Vec::new());
        for mirror in &self.run.workspace.mirrors {
            let host = authority(&mirror.url);
            if reach_registry(policy, &host) {
                let secret = mirror.secret.as_ref().map(|name| self.secret(name, "mirror"));
                let may_be_private = policy.hosts.iter().any(|it| it == "*" || *it == host);
                list.extend(Mirror::new(&mirror.url, secret.transpose()?, may_be_private));
                hosts.push(host);
            }
        }
        hosts.sort();
        hosts.dedup();
        Ok((hosts, Mirrors::new(list, || self.trusted())?))
    }

    /// The system's certificates and the run's, as PEM. Nothing else in those files is copied.
    fn trusted(&self) -> Vec<u8> {
        let listed = self.run.workspace.certificates.iter().map(PathBuf::from);
        let mut text = Vec::new();
        let paths = system_certificates().cloned().into_iter().chain(listed);
        for file in paths.filter(|path| path.is_file()).flat_map(File::open) {
            file.take(CERTIFICATE_FILE_BYTES).read_to_end(&mut text).ok();
            text.push(b'\n');
        }
        certificates_in(&text).iter().flat_map(|certificate| pem(certificate)).collect()
    }

    /// What a sandbox sees in the place of a file or folder that may hold a credential.
    fn blank_for(&self, path: &Path) -> Result<PathBuf> {
        if path.is_dir() {
            let folder = self.unit_folder.0.join("shown/nothing");
            files::make_folder(&folder)?;
            files::set_mode(&folder, 0o755)?;
            return Ok(folder);
        }
        match KNOWN.blank_files.iter().find(|(name, _)| path.ends_with(name)) {
            Some((name, text)) => self.kept(name, text.as_bytes()),
            None => self.kept("empty", b""),
        }
    }

    /// A file beside the workspace with these bytes, which a sandbox's user may read.
    pub(crate) fn kept(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let folder = self.unit_folder.0.join("shown");
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == bytes) {
            files::make_folder(&folder)?;
            let fresh = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
            fs::write(&fresh, bytes).at(&path)?;
            files::set_mode(fresh.path(), 0o644)?;
            fresh.persist(&path).map_err(|failure| failure.error).at(&path)?;
        }
        Ok(path)
    }
}

fn pem(certificate: &[u8]) -> Vec<u8> {
    let lines = certificate.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
        .into()
}

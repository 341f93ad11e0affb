//! A check-in's files as a baseline and what differs from it, as Fossil's delta manifests have
//! them. A commit then costs what it changes, however many files the project has.

use std::rc::Rc;

use ocx2_fossil::{File, Files, Mode, Repository};

use crate::base::error::Result;

/// The fewest files for which deltas are used. A smaller project gains nothing by them.
const FEWEST_FILES: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct Manifest {
    pub baseline: Option<Rc<(String, Files)>>,
    /// An empty hash removes a file of the baseline.
    pub files: Files,
}

impl Manifest {
    pub(crate) fn read(repo: &Repository, hash: &str) -> Result<Self> {
        let checkin = repo.checkin(hash)?;
        let Some(baseline) = checkin.baseline else { return Ok(Self::whole(hash, checkin.files)) };
        let files = repo.files(&baseline)?;
        Ok(Self { baseline: Some(Rc::new((baseline, files))), files: checkin.files })
    }

    /// A check-in that lists every file, as the baseline of those that follow.
    pub(crate) fn whole(hash: &str, files: Files) -> Self {
        Self { baseline: Some(Rc::new((hash.into(), files))), files: Files::new() }
    }

    pub(crate) fn set(&mut self, path: &str, file: Option<File>) {
        if self.baseline.as_ref().and_then(|it| it.1.get(path)) == file.as_ref() {
            self.files.remove(path);
        } else {
            let removal = || File { hash: String::new(), mode: Mode::Plain };
            self.files.insert(path.into(), file.unwrap_or_else(removal));
        }
    }

    /// Goes back to listing every file once the delta has grown too large, by Fossil's own rule of
    /// thumb.
    pub(crate) fn settle(&mut self, allows_deltas: bool) {
        let is_worthless = |baseline: &mut Rc<(String, Files)>| {
            let (whole, delta) = (baseline.1.len(), self.files.len());
            !allows_deltas || whole < FEWEST_FILES || delta * delta > whole * 3
        };
        if let Some(baseline) = self.baseline.take_if(is_worthless) {
            let delta = std::mem::replace(&mut self.files, baseline.1.clone());
            self.files.extend(delta);
            self.files.retain(|_, file| !file.hash.is_empty());
        }
    }
}

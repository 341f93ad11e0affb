//! Makes a form count once, however often a browser sends it.

use std::time::Duration;

use ocx2_cgi::token::FORM_SECONDS;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;

/// Does `work` for the first request with this key. A later one waits for that, and gets the same
/// answer. Work that failed is forgotten, so that the form can be sent again.
pub(crate) fn once(hub: &Hub, key: &str, work: impl FnOnce() -> Result<Value>) -> Result<Value> {
    let folder = hub.folder.join("forms");
    files::make_folder(&folder)?;
    let path = folder.join(key);
    let _one_at_a_time = files::lock(&path.with_extension("lock"))?;
    match files::read_cached::<Value>(&path) {
        None => {}
        Some(Value::Null) => {
            return Err(Error::unavailable(
                "this form was sent before, and the hub stopped while it was acting on it",
                "look whether it took effect, and send it again only if it did not",
            ));
        }
        Some(answer) => return Ok(answer),
    }
    files::write_json(&path, &Value::Null)?;
    let answer = work();
    // The work's own result matters more than a failure to keep it.
    let _ = match &answer {
        Ok(answer) => files::write_json(&path, answer),
        Err(_) => files::remove(&path),
    };
    // A form that is older than this has a token that is no longer accepted.
    let is_old = |entry: &std::fs::DirEntry| {
        let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        age > Some(Duration::from_secs(FORM_SECONDS.unsigned_abs()))
    };
    for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten().filter(is_old) {
        let _ = files::remove(&entry.path());
    }
    answer
}

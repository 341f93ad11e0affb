//! The web request that Fossil started this process for.

use std::path::Path;

use ocx2_cgi::Request;
use ocx2_fossil::{Login, Repository};

use crate::base::error::{Error, Result};

/// The request that Fossil started this process for, with the rights that Fossil's own pages
/// would give its caller.
pub(crate) fn request() -> Result<Request> {
    let mut request = Request::from_environment().ok_or_else(|| {
        Error::bad_input("only Fossil starts this, as an extension", "serve the hub with `ocx2 up`")
    })?;
    let hub = Repository::open(Path::new(&request.repository))?;
    // Fossil lists the letters of the login that really asks. If the named login has more, the
    // name came from the server's environment.
    let is_vouched = |login: &Login| request.capabilities.includes(&login.capabilities);
    if request.user == "nobody" || !hub.login(&request.user)?.as_ref().is_some_and(is_vouched) {
        // Fossil's list for a visitor also has the letters of `anonymous`, which its pages deny.
        request.capabilities = hub.login("nobody")?.map(|it| it.capabilities).unwrap_or_default();
        request.user = "nobody".into();
    }
    request.sign_in = hub.sign_in_digest(&request.user)?;
    Ok(request)
}

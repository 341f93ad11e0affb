//! What `init` changes in a repository, and how that is undone.

//! What this release wrote, and what it answered, which every later one must match.

//! A ticket in, a checked commit and a signed report out.

mod end_to_end;

//! Git in and git out.

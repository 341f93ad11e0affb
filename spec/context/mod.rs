//! Continuity, memory, search, skills and plugins.

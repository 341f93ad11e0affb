//! Local models, handoff, usage and the choice of runner.

//! Black-box tests of the binary, with real Fossil and a real sandbox, and the project's precepts.

mod context;
mod git;
mod hints;
mod layers;
mod main_job;
mod manual;
mod models;
mod nodes;
mod precepts;
mod prepared;
mod proof;
mod protocol;
mod recipes;
mod releases;
mod review;
mod support;
mod surfaces;
mod trust;
mod truth;
mod wording;

//! Review, CI, landing, order and bounds, and ending work.

mod again;
mod batches;
mod bench;
mod ci;
mod control;
mod diff;
mod ending;
mod evidence;
mod instructions;
mod landing;
mod merging;
mod order;
mod proposals;
mod queue;
mod races;
mod rerun;
mod reverting;
pub mod steps;
mod task_files;
mod ten_tickets;
mod unattended;
mod verdicts;

#[path = "../../../spec/support/model.rs"]
mod model;

mod auto;
mod browse;
mod desk;
mod edit;
mod fetch;
mod native;
mod reading;
mod served;

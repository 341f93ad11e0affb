//! The list of all tools. `main` hands it to the command line, and each call carries it on.

use crate::surfaces;
use crate::tools::common::table::Table;
use crate::tools::{ask, end, inside, judge, moving, see, setup, work};

pub static TABLE: Table = Table(&[
    setup::ROWS,
    ask::ROWS,
    work::ROWS,
    see::ROWS,
    judge::ROWS,
    end::ROWS,
    moving::ROWS,
    inside::ROWS,
    surfaces::ROWS,
]);

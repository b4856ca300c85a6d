//! Resources whose ownership is shared, damaged or forgotten.

mod lost_tags;
mod restored_record;
mod sharing;

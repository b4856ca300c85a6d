//! The guards that every workflow passes through.

//! Resources whose ownership is shared, damaged or forgotten.

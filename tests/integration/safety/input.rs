//! Input that must not be misread, and limits that must hold.

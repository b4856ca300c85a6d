//! Ways in which an apply could do harm.

mod aws_behaviour;
mod buckets;
mod encryption;
mod input;
mod ownership;
mod text;
mod workflows;

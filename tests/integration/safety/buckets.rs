//! What a cluster keeps in buckets.

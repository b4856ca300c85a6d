//! Karpenter's settings.

sections! {
    pub struct Karpenter {}
}

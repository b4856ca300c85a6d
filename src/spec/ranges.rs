//! Arithmetic on address ranges.

use ipnet::Ipv4Net;

/// The key under which a shared VPC's CIDR is stored among the subnets'. No subnet's name has a `:`.
pub fn key_of_vpc(id: &str) -> String {
    format!("vpc:{id}")
}

pub fn overlap(a: &Ipv4Net, b: &Ipv4Net) -> bool {
    a.contains(b) || b.contains(a)
}

/// The lowest range of this prefix length inside `network` that touches nothing `taken`.
pub fn first_free(network: Ipv4Net, length: u8, taken: &[Ipv4Net]) -> Option<Ipv4Net> {
    network.subnets(length).ok()?.find(|candidate| !taken.iter().any(|used| overlap(used, candidate)))
}

/// Chooses a range for a subnet, where `wanted` subnets need one in all.
///
/// As in kops, a subnet gets an eighth of the network and a utility subnet an eighth of that. Utility subnets fill
/// the bottom, so the others start above it. Ranges shrink when that many would not fit.
pub fn allocate(network: Ipv4Net, utility: bool, wanted: usize, taken: &[Ipv4Net]) -> Option<Ipv4Net> {
    let bits = (wanted + 1).next_power_of_two().trailing_zeros().max(3) as u8;
    let length = (network.prefix_len() + bits + if utility { 3 } else { 0 }).min(28);
    let bottom = Ipv4Net::new(network.network(), (network.prefix_len() + bits).min(28)).ok().filter(|_| !utility);
    let with_bottom: Vec<Ipv4Net> = taken.iter().copied().chain(bottom).collect();
    (length..=28)
        .find_map(|length| first_free(network, length, &with_bottom).or_else(|| first_free(network, length, taken)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Parts of 10.0.0.0/24, some of which overlap.
    fn parts() -> impl Strategy<Value = Vec<Ipv4Net>> {
        let part = |(start, length): (u8, u8)| Ipv4Net::new([10, 0, 0, start].into(), length).unwrap().trunc();
        prop::collection::vec((any::<u8>(), 25u8..=30).prop_map(part), 0..16)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        /// Judged address by address, without the arithmetic under test.
        #[test]
        fn a_free_range_is_found_whenever_there_is_one(taken in parts(), utility: bool, wanted in 1usize..40) {
            let is_free = |address: u8| taken.iter().all(|used| !(used.network()..=used.broadcast()).contains(&std::net::Ipv4Addr::new(10, 0, 0, address)));
            match allocate("10.0.0.0/24".parse().unwrap(), utility, wanted, &taken) {
                Some(range) => {
                    let ([.., third, first], [.., last]) = (range.network().octets(), range.broadcast().octets());
                    prop_assert!(third == 0 && range == range.trunc() && (25..=28).contains(&range.prefix_len()));
                    prop_assert!((first..=last).all(is_free));
                }
                None => prop_assert!((0..16u8).all(|block| !(block * 16..=block * 16 + 15).all(is_free))),
            }
        }

        #[test]
        fn allocated_ranges_fit_and_never_overlap(length in 16u8..=22, kinds in prop::collection::vec(any::<bool>(), 1..20)) {
            let network = Ipv4Net::new([10, 0, 0, 0].into(), length).unwrap();
            let mut taken = Vec::new();
            for utility in &kinds {
                let range = allocate(network, *utility, kinds.len(), &taken).unwrap();
                prop_assert!(network.contains(&range) && range.prefix_len() <= 28);
                prop_assert!(!taken.iter().any(|used| overlap(used, &range)));
                taken.push(range);
            }
        }
    }
}

//! The subnets of a new cluster, and their CIDRs.

use ipnet::Ipv4Net;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Choices, fill};
use crate::spec::SubnetType;
use crate::spec::ranges::{allocate, overlap};
use crate::spec::resolve::gce_region_of;

const DEFAULT_VPC: &str = "172.20.0.0/16";
/// The prefix length of the smallest subnet that AWS makes.
const SMALLEST: u8 = 28;

#[derive(Clone, Serialize)]
pub(super) struct Subnet {
    pub name: String,
    pub zone: Option<String>,
    region: Option<String>,
    #[serde(rename = "type")]
    pub kind: SubnetType,
    id: Option<String>,
    /// Only a subnet that is the whole of an additional CIDR of the VPC has one from the start.
    pub cidr: Option<String>,
}

impl Subnet {
    fn new(name: String, kind: SubnetType) -> Self {
        Self { name, zone: None, region: None, kind, id: None, cidr: None }
    }

    fn utility_beside(&self, id: Option<&String>) -> Self {
        let name = format!("utility-{}", self.name);
        Self { name, kind: SubnetType::Utility, id: id.cloned(), cidr: None, ..self.clone() }
    }
}

pub(super) fn layout(choices: &Choices) -> Vec<Subnet> {
    let kind = if choices.private { SubnetType::Private } else { SubnetType::Public };
    let mut subnets: Vec<Subnet> = Vec::new();
    for (position, zone) in choices.all_zones().into_iter().enumerate() {
        let mut subnet = Subnet { id: choices.subnets.get(position).cloned(), ..Subnet::new(zone.into(), kind) };
        // On GCE a subnet spans its region.
        match gce_region_of(zone).filter(|_| choices.is_gce()) {
            Some(region) => (subnet.name, subnet.region) = (region.into(), Some(region.into())),
            None => subnet.zone = Some(zone.into()),
        }
        if subnets.iter().all(|other| other.name != subnet.name) {
            subnets.push(subnet);
        }
    }
    // Private subnets need public ones for their NAT gateways on AWS, and only for a bastion on GCE.
    let has_utility = if choices.is_gce() { choices.bastion.is_some() } else { choices.private };
    let mut utility = Vec::new();
    if has_utility {
        for (position, subnet) in subnets.iter().enumerate() {
            utility.push(subnet.utility_beside(choices.utility_subnets.get(position)));
        }
    }
    subnets.sort_by(|a, b| a.name.cmp(&b.name));
    utility.sort_by(|a, b| a.name.cmp(&b.name));

    let additional = choices.network_cidrs.iter().skip(1).zip(choices.zones.iter().cycle());
    for (number, (cidr, zone)) in (1..).zip(additional) {
        let subnet = Subnet::new(format!("{zone}-{number}"), kind);
        subnets.push(Subnet { zone: Some(zone.clone()), cidr: Some(cidr.clone()), ..subnet });
    }
    [subnets, utility].concat()
}

/// kops's division of a VPC: 1, 2, 4 or 8 equal parts, of which the utility subnets share the first, an eighth each.
/// `is_utility` has an entry for each subnet. There is no answer if they do not fit.
fn divide_as_kops(vpc: Ipv4Net, is_utility: &[bool]) -> Option<Vec<Ipv4Net>> {
    let utility_count = is_utility.iter().filter(|is_utility| **is_utility).count();
    let part_count = is_utility.len() - utility_count + usize::from(utility_count > 0);
    let bits = part_count.next_power_of_two().trailing_zeros().min(3) as u8;
    let mut parts = vpc.subnets(vpc.prefix_len() + bits).ok()?;
    let mut eighths = None;
    if utility_count > 0 {
        eighths = parts.next()?.subnets(vpc.prefix_len() + bits + 3).ok();
    }
    let next = |is_utility: &bool| if *is_utility { eighths.as_mut()?.next() } else { parts.next() };
    let cidrs: Vec<Ipv4Net> = is_utility.iter().map(next).collect::<Option<_>>()?;
    cidrs.iter().all(|cidr| cidr.prefix_len() <= SMALLEST).then_some(cidrs)
}

/// Smaller CIDRs, in the gaps between those that are taken.
fn fit_between(vpc: Ipv4Net, is_utility: &[bool], mut taken: Vec<Ipv4Net>) -> Option<Vec<Ipv4Net>> {
    let wanted = is_utility.iter().filter(|is_utility| !**is_utility).count();
    let next = |is_utility: &bool| {
        let cidr = allocate(vpc, *is_utility, wanted, &taken)?;
        taken.push(cidr);
        Some(cidr)
    };
    is_utility.iter().map(next).collect()
}

/// Gives CIDRs to the subnets that have neither one nor an id. Any that it leaves are chosen, or reported, by resolving.
///
/// kops's division takes up to the whole VPC. That is safe only in a new VPC, or in a shared one that is known to have
/// the room.
pub(super) fn assign_cidrs(spec: &mut Json, choices: &Choices) {
    let is_shared = !spec["networkID"].is_null();
    if choices.is_gce() || (is_shared && choices.cidrs_in_use.is_none()) {
        return;
    }
    fill(spec, "networkCIDR", DEFAULT_VPC.into());
    let cidr_in = |value: &Json| value.as_str()?.parse::<Ipv4Net>().ok();
    let Some(vpc) = cidr_in(&spec["networkCIDR"]) else { return };
    let Some(subnets) = spec["subnets"].as_array_mut() else { return };

    let mut taken = choices.cidrs_in_use.clone().unwrap_or_default();
    taken.extend(subnets.iter().filter_map(|subnet| cidr_in(&subnet["cidr"])));
    let needs_cidr = |subnet: &&mut Json| subnet["cidr"].is_null() && subnet["id"].is_null();
    let open: Vec<&mut Json> = subnets.iter_mut().filter(needs_cidr).collect();
    let is_utility: Vec<bool> = open.iter().map(|subnet| subnet["type"] == "Utility").collect();

    let is_free = |cidr: &Ipv4Net| !taken.iter().any(|other| overlap(other, cidr));
    let cidrs = match divide_as_kops(vpc, &is_utility) {
        Some(cidrs) if cidrs.iter().all(is_free) => cidrs,
        _ => fit_between(vpc, &is_utility, taken).unwrap_or_default(),
    };
    for (subnet, cidr) in open.into_iter().zip(cidrs) {
        fill(subnet, "cidr", json!(cidr));
    }
}

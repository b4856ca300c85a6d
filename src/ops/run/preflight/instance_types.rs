//! Whether the zones of the groups that a plan changes offer their instance types.

use std::collections::{BTreeMap, BTreeSet};

use crate::diag::{Diagnostic, Diagnostics, nearest};
use crate::exec::{Runner, Stop};
use crate::ops::run::Run;
use crate::plan::{Action, Step};
use crate::resource::Phase;
use crate::spec::{GroupSpec, ManifestKind, Spec};

/// The instance types that one group launches, and where.
struct Demand<'a> {
    group: &'a GroupSpec,
    /// Each with the path in the group's spec that names it.
    types: BTreeMap<&'a str, String>,
    zones: BTreeSet<String>,
}

/// By zone, those of the wanted types that it offers. A zone that lacks one has all the others that it lists too.
type Offers = BTreeMap<String, BTreeSet<String>>;

impl<'a> Demand<'a> {
    fn of(run: &Run<'_>, spec: &Spec, group: &'a GroupSpec) -> Self {
        let mut types: BTreeMap<&str, String> =
            group.machine_types().map(|name| (name, "machineType".to_owned())).collect();
        for (position, name) in group.mixed_instances_policy.iter().flat_map(|mixed| &mixed.instances).enumerate() {
            types.insert(name, format!("mixedInstancesPolicy.instances.{position}"));
        }
        // The manifest may leave out the zone of a shared subnet, which the plan has looked up.
        let zone_of = |subnet: &String| match run.plan().outputs.known(&format!("subnet/{subnet}"), "zone") {
            Some(zone) if !zone.is_empty() => Some(zone.to_string()),
            _ => spec.cluster.subnet(subnet)?.zone.clone(),
        };
        let zones = if group.placements.is_empty() {
            group.subnets.iter().filter_map(zone_of).collect()
        } else {
            group.placements.iter().map(|placement| placement.zone.clone()).collect()
        };
        Self { group, types, zones }
    }

    /// Whether the group can start some instance in the zone.
    fn is_met_in(&self, offered: &BTreeSet<String>) -> bool {
        let Some(mixed) = self.group.mixed_instances_policy.as_ref().filter(|_| !self.group.is_managed_by_karpenter())
        else {
            return self.types.keys().any(|name| offered.contains(*name));
        };
        mixed.instance_requirements.is_some() || mixed.instances.iter().any(|name| offered.contains(name))
    }

    /// A type that only some zones lack is no error while the group has another to start there.
    fn finding(&self, name: &str, offers: &Offers) -> Option<Diagnostic> {
        let checked = offers.iter().filter(|(zone, _)| self.zones.contains(*zone));
        let (offering, lacking): (Vec<_>, Vec<_>) = checked.partition(|(_, offered)| offered.contains(name));
        let (_, others) = lacking.first()?;
        let names = |zones: &[(&String, &BTreeSet<String>)]| {
            zones.iter().map(|(zone, _)| zone.as_str()).collect::<Vec<_>>().join(", ")
        };
        let message =
            format!("instance group `{}`: there is no instance type `{name}` in {}", self.group.name, names(&lacking));
        let nearest = nearest(name, others.iter().map(String::as_str));
        if offering.is_empty() {
            let help = nearest.map_or("correct the name".to_owned(), |near| format!("did you mean `{near}`?"));
            return Some(Diagnostic::error(message).help(help));
        }
        if lacking.iter().all(|(_, offered)| self.is_met_in(offered)) {
            return Some(Diagnostic::warning(message).help("the group starts only its other types there"));
        }
        let other_type = nearest.map_or("another type".to_owned(), |near| format!("another type, such as `{near}`"));
        Some(Diagnostic::error(message).help(format!("keep the group to {}, or use {other_type}", names(&offering))))
    }
}

async fn offers_in(run: &Run<'_>, runner: &Runner, zone: &str, wanted: &[&str]) -> Result<BTreeSet<String>, Stop> {
    let cloud = run.reader.cloud.clients.of(Phase::Cluster);
    let mut offered = runner.retry("compute", async || cloud.offered_types(zone, wanted).await, drop).await?;
    if offered.len() < wanted.len() {
        // The whole list serves only to suggest a name, so the finding stands without it.
        offered.extend(runner.retry("compute", async || cloud.all_types(zone).await, drop).await.unwrap_or_default());
    }
    Ok(offered)
}

/// Groups that the plan leaves as they are cost no call, and a type that was retired under them stops no other change.
pub(super) async fn check(run: &Run<'_>, runner: &Runner) -> Diagnostics {
    let mut findings = Diagnostics::default();
    let Some(spec) = &run.desired().configuration.spec else { return findings };
    let is_written =
        |step: &&Step| step.phase == Phase::Cluster && step.action.writes() && step.action != Action::Delete;
    let changed: BTreeSet<&str> = run.plan().steps.iter().filter(is_written).map(|step| step.task.group()).collect();
    let groups = spec.groups.iter().filter(|group| changed.contains(group.name.as_str()));
    let demands: Vec<Demand<'_>> = groups.map(|group| Demand::of(run, spec, group)).collect();

    let mut wanted = BTreeMap::<&str, BTreeSet<&str>>::new();
    for demand in &demands {
        demand.zones.iter().for_each(|zone| wanted.entry(zone).or_default().extend(demand.types.keys()));
    }
    let mut offers = Offers::new();
    for (zone, names) in wanted {
        match offers_in(run, runner, zone, &Vec::from_iter(names)).await {
            Ok(offered) => _ = offers.insert(zone.to_owned(), offered),
            Err(stop) => findings.push(
                Diagnostic::warning(format!("the instance types in {zone} were not checked: {stop}"))
                    .help("`toolbox iam-policy --preflight` includes what the check needs, also with --read-only"),
            ),
        }
    }

    for demand in &demands {
        let mut manifests = run.desired().manifests.iter();
        let manifest = manifests.find(|one| one.kind == ManifestKind::InstanceGroup && one.name == demand.group.name);
        for (name, path) in &demand.types {
            let Some(finding) = demand.finding(name, &offers) else { continue };
            let place = manifest.map(|manifest| manifest.root.locate(&format!("spec.{path}")));
            findings.push(place.into_iter().fold(finding, Diagnostic::at));
        }
    }
    findings
}

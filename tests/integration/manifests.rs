//! Real kops manifests from `../shared`, judged by its audit. Skipped when that folder is absent.

use crate::support::*;

fn whole_life(name: &str, flags: &str) {
    if !World::has_shared_material() {
        return;
    }
    let world = World::new();
    world.stage(name);
    // The flag lets by nothing but a field that kops no longer has.
    if !flags.is_empty() {
        let lost = world.prov("check -f staged.yaml").exits(1).says("would lose 1 field.");
        lost.says("`spec.serviceOIDCProvider`").says("it has no effect");
    }
    let (before, update) = (world.tool("audit.py", &["inventory"]), format!("update cluster -f staged.yaml {flags}"));
    let cluster = text(&world.prov(&format!("{update} -o json")).exits(0).writes_nothing().json()["cluster"]);
    assert!(!world.path("state").exists());

    world.prov(&format!("{update} --yes")).exits(0);
    world.tool("audit.py", &["staged.yaml"]);
    world.prov(&format!("{update} --yes")).changes_nothing();
    world.prov(&format!("delete cluster {cluster} --yes")).exits(0).says("no longer stored");
    assert_eq!(world.tool("audit.py", &["inventory"]), before);
}

macro_rules! manifests {
    ($($test:ident: $file:literal $flags:literal,)*) => {$(
        #[test]
        fn $test() {
            whole_life($file, $flags);
        }
    )*};
}

manifests! {
    minimal: "minimal-aws" "",
    ha: "ha" "",
    lifecycle_phases: "lifecycle_phases" "",
    complex: "complex" "--allow-unsupported",
    existing_iam: "existing_iam" "",
    existing_sg: "existing_sg" "",
    long_name: "minimal-longclustername" "",
    mixed_instances: "mixed_instances" "",
    private_shared_subnet: "private-shared-subnet" "",
    private_flannel: "privateflannel" "",
    shared_vpc: "shared_vpc" "",
}

#[test]
fn all_that_kops_creates_passes_check_with_no_warning() {
    if !World::has_shared_material() {
        return;
    }
    let (world, folder) = (World::new(), repository("../shared/kops/created"));
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let manifests: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "yaml")).collect();
    assert_eq!(manifests.len(), 10);
    for path in manifests {
        world.run(world.command("check -f").arg(path)).exits(0).never_says("warning");
    }
}

#[test]
fn what_kops_creates_is_built_phase_by_phase() {
    if !World::has_shared_material() {
        return;
    }
    side_by_side(2, ["default", "private-cilium", "amazonvpc", "private-calico"].into_iter(), |name| {
        let world = World::new();
        let created = std::fs::read_to_string(repository(&format!("../shared/kops/created/{name}.yaml"))).unwrap();
        world.write("created.yaml", &created.replace("us-east-2", "us-east-1"));
        world.write("staged.yaml", &world.tool("stage.py", &["created.yaml"]));
        let (before, update) = (world.tool("audit.py", &["inventory"]), "update cluster -f staged.yaml");
        let cluster = text(&world.prov(&format!("{update} -o json")).exits(0).writes_nothing().json()["cluster"]);
        for phase in ["iam", "network", "cluster"] {
            world.prov(&format!("{update} --phase {phase} --yes")).exits(0).never_says("warning");
        }
        world.tool("audit.py", &["staged.yaml"]);
        world.prov(update).changes_nothing();
        world.prov(&format!("delete cluster {cluster} --yes")).exits(0).says("no longer stored");
        assert_eq!(world.tool("audit.py", &["inventory"]), before);
    });
}

#[test]
fn the_network_phase_alone_passes_the_network_audit() {
    if !World::has_shared_material() {
        return;
    }
    let world = World::new();
    world.stage("lifecycle_phases");
    world.prov("update cluster -f staged.yaml --phase network --yes").exits(0);
    world.tool("audit.py", &["staged.yaml", "network"]);
}

//! A pipeline that was written for kops. Those of `examples/` need an API server, and run in `tests/rolls`.

use crate::support::*;

#[test]
fn a_pipeline_for_kops_needs_only_the_programs_name_and_its_variables_changed() {
    let script = r#"
        set -eu
        export KOPS_STATE_STORE=s3://team-state KOPS_CLUSTER_NAME=test.example.com
        kops replace --force -f cluster.yaml
        kops update cluster -v 2
        kops update cluster --yes
        kops update cluster | grep 'No changes need to be applied'
        kops get ig -o yaml | sed 's/maxSize: 2/maxSize: 7/' >groups.yaml
        kops replace -f groups.yaml
        kops update cluster --name "$KOPS_CLUSTER_NAME" --yes | grep 'max_size: 2 -> 7'
        kops delete cluster --yes
    "#;
    let world = World::new();
    world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
    world.write("cluster.yaml", &Manifest::private().yaml());
    world.write("pipeline", &script.replace("kops", "prov").replace("KOPS", "PROV"));
    let empty = world.inventory();
    world.run(world.program("bash").arg("pipeline")).exits(0).says("Applied test.example.com").says("no longer stored");
    assert_eq!(world.inventory(), empty);
}

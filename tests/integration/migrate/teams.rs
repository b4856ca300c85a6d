//! Three teams, each under the policy that `toolbox iam-policy --from` prints for its phase.

use super::site::{KOPS_BUCKET, Kops};
use crate::support::*;

const STORE: &str = "--state s3://team-state";
const PHASES: [&str; 3] = ["iam", "network", "cluster"];

#[test]
fn each_team_migrates_aborts_and_finishes_its_own_phase() {
    let Some(kops) = Kops::replay(if wants_all_cases() { "private" } else { "default" }) else { return };
    let (world, name) = (&kops.world, &kops.name);
    world.aws("s3.create_bucket", json!({"Bucket": "team-state"}));
    let policy = |flags: &str| {
        kops.prov("toolbox iam-policy", &format!("--from s3://{KOPS_BUCKET} {STORE} {flags}"))
            .exits(0)
            .writes_nothing()
            .json()
    };
    let policies = PHASES.map(|phase| policy(&format!("--phase {phase}")));
    assert_eq!(policy_findings(&policies), [""; 0]);
    let teams: Vec<(&str, User)> =
        PHASES.into_iter().zip(&policies).map(|(phase, policy)| (phase, world.user(phase, policy))).collect();
    let reader = world.user("reader", &policy("--read-only"));
    let before = kops.portrait();
    world.set_weather(json!({"rights": true}));
    let run = |(phase, team): &(&str, User), flags: &str| {
        team.prov(world, &kops.words(&format!("{STORE} --phase {phase} --yes {flags}")))
    };

    reader.prov(world, &kops.words(STORE)).exits(0).never_says("denied");
    let key = json!({"Bucket": KOPS_BUCKET, "Key": format!("{name}/pki/private/kubernetes-ca/keyset.yaml")});
    let write = json!({"Bucket": KOPS_BUCKET, "Key": format!("{name}/config"), "Body": ""});
    for (phase, team) in &teams {
        assert_eq!(team.is_denied(world, "s3.get_object", &key), *phase != "cluster");
        assert!(team.is_denied(world, "s3.put_object", &write));
    }

    teams.iter().for_each(|team| _ = run(team, "").exits(0).never_says("denied"));
    run(&teams[0], "--abort").exits(1).says("--abort --phase cluster");
    teams.iter().rev().for_each(|team| _ = run(team, "--abort").exits(0).never_says("denied"));
    kops.assert_looks_like(&before, "after the abort");

    teams.iter().for_each(|team| _ = run(team, "").exits(0));
    run(&teams[1], "--finish").exits(1).says("--finish --phase cluster");
    run(&teams[2], "--finish").exits(0).says("The iam phase remains").never_says("denied");
    run(&teams[0], "--finish").exits(0).says("The network phase remains");
    run(&teams[1], "--finish").exits(0).says("is finished");
    reader.prov(world, &format!("update cluster {name} {STORE}")).changes_nothing();
    let role = format!("masters.{name}");
    let document = world.aws("iam.get_role_policy", json!({"RoleName": role, "PolicyName": role}));
    assert!(!document.to_string().contains(KOPS_BUCKET));
}

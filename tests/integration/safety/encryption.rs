//! S3 buckets that have a default KMS key, or a policy about encryption.

use std::collections::BTreeSet;

use crate::support::*;

const BUCKET: &str = "guarded";
const KEY: &str = "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555";
const HEADER: &str = "x-amz-server-side-encryption";

fn create_bucket_with_default_key(world: &World) {
    world.aws("s3.create_bucket", json!({"Bucket": BUCKET}));
    let rule = json!({"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KEY}});
    let configuration = json!({"Bucket": BUCKET, "ServerSideEncryptionConfiguration": {"Rules": [rule]}});
    world.aws("s3.put_bucket_encryption", configuration);
}

/// For the weather: a policy that denies an upload whose header is to `AES256` as the operator says.
fn denying(operator: &str) -> Json {
    let condition = json!({operator: {format!("s3:{HEADER}"): "AES256"}});
    let statement = json!({"Effect": "Deny", "Action": "s3:PutObject", "Resource": "*", "Condition": condition});
    json!({BUCKET: {"Statement": [statement]}})
}

/// Of the objects with `part` in their keys: each KMS key, or else the algorithm.
fn encryptions(world: &World, part: &str) -> Vec<String> {
    let encryption = |key: String| {
        let object = world.aws("s3.head_object", json!({"Bucket": BUCKET, "Key": key}));
        text(object.get("SSEKMSKeyId").unwrap_or(&object["ServerSideEncryption"]))
    };
    let keys = world.objects(BUCKET).into_iter().filter(|key| key.contains(part));
    keys.map(encryption).collect::<BTreeSet<_>>().into_iter().collect()
}

fn manifest_in_bucket() -> Manifest {
    let mut manifest = Manifest::public();
    manifest.spec["configBase"] = json!(format!("s3://{BUCKET}/machines"));
    manifest
}

/// The settings of a worker's agent, and the policy of its role.
fn worker(world: &World) -> [String; 2] {
    let bundle = world.objects(BUCKET).into_iter().find(|key| key.contains("/bundles/nodes/")).unwrap();
    let config: Json = serde_yaml::from_str(&world.object(BUCKET, &bundle)).unwrap();
    let settings = items(&config["write_files"]).into_iter().rfind(|file| file["path"] == "/etc/prov/machine.json");
    let role = format!("nodes.{NAME}");
    let policy = world.aws("iam.get_role_policy", json!({"RoleName": role, "PolicyName": role}));
    [text(&settings.unwrap()["content"]), policy["PolicyDocument"].to_string()]
}

#[test]
fn a_bucket_that_demands_kms_takes_the_lock_the_record_and_the_machines_files() {
    let world = World::new();
    create_bucket_with_default_key(&world);
    world.write("cluster.yaml", &manifest_in_bucket().yaml());
    let source = format!("-f cluster.yaml --state s3://{BUCKET}/state");
    let user = |phase: &str| world.user(phase, &world.policy(&format!("{source} --phase {phase}")));
    let teams = ["iam", "network", "cluster,addons"].map(|phase| (phase, user(phase)));
    world.set_weather(json!({"rights": true, "bucket_policies": denying("StringEquals")}));
    for (phase, team) in &teams {
        team.prov(&world, &format!("update cluster {source} --phase {phase} --yes --max-task-duration 20s")).exits(0);
    }
    world.set_weather(json!({}));
    assert_eq!(encryptions(&world, ""), [KEY]);

    let [settings, policy] = worker(&world);
    assert!(settings.contains("x-amz-acl") && !settings.contains(HEADER), "{settings}");
    assert!(policy.contains("kms:Decrypt") && policy.contains("kms:GenerateDataKey"), "{policy}");
    assert_eq!(policy_findings(&[serde_json::from_str(&policy).unwrap()]), [""; 0]);

    world.prov(&format!("update cluster {source} --target terraform --out tf --yes")).exits(0);
    let files = std::fs::read_dir(world.path("tf")).unwrap().map(|entry| entry.unwrap().path());
    let terraform: String = files.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    assert!(terraform.contains("aws_s3_object") && !terraform.contains("server_side_encryption"));
}

#[test]
fn a_store_that_took_only_sse_s3_still_does() {
    let world = World::new();
    create_bucket_with_default_key(&world);
    world.write("cluster.yaml", &Manifest::public().yaml());
    let create = |path: &str| format!("create -f cluster.yaml --state s3://{BUCKET}/{path}");

    world.set_weather(json!({"bucket_policies": denying("StringNotEquals")}));
    world.prov(&create("demanded")).exits(0);

    let statement = json!({"Effect": "Allow", "Action": "s3:*", "Resource": "*"});
    let without_kms = world.user("old", &json!({"Version": "2012-10-17", "Statement": [statement]}));
    world.set_weather(json!({"rights": true}));
    without_kms.prov(&world, &create("no-key")).exits(0);
    world.set_weather(json!({}));
    assert_eq!(encryptions(&world, "demanded/"), ["AES256"]);
    assert_eq!(encryptions(&world, "no-key/"), ["AES256"]);
}

#[test]
fn the_machines_of_an_older_cluster_get_no_file_that_their_role_cannot_decrypt() {
    let world = World::new();
    create_bucket_with_default_key(&world);
    let record = include_str!("../../fixtures/first-release/cluster.json");
    world.write(&format!("state/prov/clusters/{NAME}/cluster.json"), record);
    world.apply(&manifest_in_bucket());
    assert_eq!(encryptions(&world, "/boot/"), ["AES256"]);
    assert_eq!(encryptions(&world, "/channel/"), ["AES256"]);
    let [settings, policy] = worker(&world);
    assert!(settings.contains("AES256") && !policy.contains("kms:"), "{settings}{policy}");
    world.prov(&format!("upgrade cluster {NAME} --only-defaults")).exits(0).says("bucket-encryption");
}

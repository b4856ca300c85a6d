//! `create cluster`, held against what kops writes.

use serde::Deserialize;

use super::KEY;
use crate::support::*;

/// The specs of a stream of manifests, by kind and name.
fn specs(text: &str) -> serde_json::Map<String, Json> {
    let documents = serde_yaml::Deserializer::from_str(text).map(|document| Json::deserialize(document).unwrap());
    let entry = |document: Json| {
        (
            format!("{} {}", self::text(&document["kind"]), self::text(&document["metadata"]["name"])),
            document["spec"].clone(),
        )
    };
    documents.map(entry).collect()
}

fn printed(world: &World, flags: &str) -> serde_json::Map<String, Json> {
    specs(&world.prov(&format!("create cluster a.io {flags} --dry-run -o yaml")).exits(0).stdout)
}

fn remove(object: &mut Json, key: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(key);
    }
}

/// Takes out what one side writes and the other has as a default, and what differs from run to run.
fn meaning(text: &str) -> serde_json::Map<String, Json> {
    let mut specs = specs(&text.replace("role: Master", "role: ControlPlane"));
    for spec in specs.values_mut() {
        for key in ["networkID", "publicKey"] {
            if let Some(value) = spec.get_mut(key) {
                *value = json!("given");
            }
        }
        if let Some(etcd_clusters) = spec.get_mut("etcdClusters").and_then(Json::as_array_mut) {
            etcd_clusters.iter_mut().for_each(|etcd| remove(etcd, "manager"));
            remove(&mut spec["iam"], "legacy");
            remove(&mut spec["topology"], "bastion");
        }
    }
    specs
}

#[test]
fn the_lines_of_kopss_docs_give_what_kops_gives() {
    if !World::has_shared_material() {
        return;
    }
    let world = World::new();
    world.write("KEY.pub", KEY);
    world.aws("s3.create_bucket", json!({"Bucket": "prov-state"}));
    let folder = repository("../shared/kops/created");
    let readme = std::fs::read_to_string(folder.join("README.md")).unwrap();
    let rows: Vec<Vec<&str>> =
        readme.lines().filter(|line| line.starts_with("| `")).map(|row| row.split('`').collect()).collect();
    assert_eq!(rows.len(), 10);
    for row in rows {
        let (name, mut line) = (row[1], row[3].to_owned());
        if line.contains("$VPC") {
            let region = if line.contains("$EAST2") { "us-east-2" } else { "us-east-1" };
            line = line.replace("$VPC", &create_vpc_in(&world, region));
        }
        for (variable, region) in [("$EAST1", "us-east-1"), ("$EAST2", "us-east-2"), ("$WEST2", "us-west-2")] {
            line = line.replace(variable, &format!("{region}a,{region}b,{region}c"));
        }
        let create = |flags: &str, store: &str| {
            let mut command = world.command(&format!("create cluster {line} {flags}"));
            world.run(command.env_remove("PROV_STATE_STORE").env("KOPS_STATE_STORE", store)).exits(0)
        };
        let theirs = std::fs::read_to_string(folder.join(format!("{name}.yaml"))).unwrap();
        let ours = create("--dry-run -o yaml", "s3://prov-state").writes_nothing().stdout;
        // The default version moves on, and kops's files do not.
        let version = |text: &str| text.lines().find(|line| line.contains("kubernetesVersion:")).unwrap().to_owned();
        let theirs = if line.contains("--kubernetes-version") {
            theirs
        } else {
            theirs.replace(&version(&theirs), &version(&ours))
        };
        assert_eq!(meaning(&ours), meaning(&theirs), "{name}");
        create("", &format!("s3://prov-state/{name}")).says("Stored cluster");
    }
}

/// The tests' own calls go to us-east-1 alone.
fn create_vpc_in(world: &World, region: &str) -> String {
    let script = format!(
        "import boto3; print(boto3.client('ec2', '{region}').create_vpc(CidrBlock='10.100.0.0/16')['Vpc']['VpcId'])"
    );
    world.run(world.program(repository(".venv/bin/python")).args(["-c", &script])).exits(0).stdout.trim().to_owned()
}

#[test]
fn each_flag_sets_its_field() {
    let world = World::new();
    let certificate = format!("arn:aws:acm:us-east-1:{ACCOUNT}:certificate/a");
    let specs = printed(
        &world,
        &format!(
            "--zones us-east-1a --networking calico --topology private --bastion --bastion-image ami-0123456789abcdef0 \
             --api-public-name k8s.a.io --api-ssl-certificate {certificate} --associate-public-ip=false \
             --authorization rbac --channel stable --disable-subnet-tags=true --encrypt-etcd-storage=false \
             --etcd-clusters main --etcd-storage-type gp2 --kubernetes-feature-gates -Old,+New \
             --control-plane-security-groups sg-0123456a --master-tenancy dedicated --control-plane-volume-type gp2 \
             --node-security-groups sg-0123456b,sg-0123456c --node-tenancy default --node-volume-type io2 \
             --node-size m5.large,m5a.large --unset spec.sshAccess --set spec.networking.networkCIDR=10.8.0.0/16"
        ),
    );
    let member = json!({"name": "a", "instanceGroup": "control-plane-us-east-1a", "encryptedVolume": false, "volumeType": "gp2"});
    let (control_plane, nodes) = ("InstanceGroup control-plane-us-east-1a", "InstanceGroup nodes-us-east-1a");
    for (manifest, path, expected) in [
        ("Cluster a.io", "/masterPublicName", json!("k8s.a.io")),
        ("Cluster a.io", "/api/loadBalancer/sslCertificate", json!(certificate)),
        ("Cluster a.io", "/DisableSubnetTags", json!(true)),
        ("Cluster a.io", "/etcdClusters/0/etcdMembers", json!([member])),
        ("Cluster a.io", "/etcdClusters/1", Json::Null),
        ("Cluster a.io", "/kubeProxy/featureGates", json!({"Old": "false", "New": "true"})),
        ("Cluster a.io", "/sshAccess", Json::Null),
        ("Cluster a.io", "/subnets/0/cidr", json!("10.8.128.0/17")),
        (control_plane, "/additionalSecurityGroups", json!(["sg-0123456a"])),
        (control_plane, "/tenancy", json!("dedicated")),
        (control_plane, "/rootVolumeType", json!("gp2")),
        (nodes, "/additionalSecurityGroups", json!(["sg-0123456b", "sg-0123456c"])),
        (nodes, "/associatePublicIp", json!(false)),
        (nodes, "/tenancy", json!("default")),
        (nodes, "/rootVolumeType", json!("io2")),
        (nodes, "/mixedInstancesPolicy/instances", json!(["m5.large", "m5a.large"])),
        ("InstanceGroup bastions", "/image", json!("ami-0123456789abcdef0")),
    ] {
        assert_eq!(specs[manifest].pointer(path).unwrap_or(&Json::Null), &expected, "{manifest} {path}");
    }
}

#[test]
fn subnets_in_a_shared_vpc_keep_clear_of_those_that_it_has() {
    let world = World::new();
    let vpc = world.create_vpc("10.0.0.0/16");
    let in_a = world.create_subnet(&vpc, "10.0.32.0/24");
    let cluster =
        |flags: &str| printed(&world, &format!("--networking cni --vpc {vpc} {flags}"))["Cluster a.io"].clone();
    let spec = cluster("--zones us-east-1a");
    assert_eq!([&spec["networkCIDR"], &spec["subnets"][0]["cidr"]], ["10.0.0.0/16", "10.0.64.0/19"]);

    let subnet = json!({"VpcId": vpc, "CidrBlock": "10.0.2.0/24", "AvailabilityZone": "us-east-1b"});
    let in_b = text(&world.aws("ec2.create_subnet", subnet)["Subnet"]["SubnetId"]);
    let spec = cluster(&format!("--zones us-east-1a,us-east-1b --subnets {in_b},{in_a}"));
    assert_eq!([&spec["subnets"][0]["id"], &spec["subnets"][1]["id"]], [&in_a, &in_b]);
}

#[test]
fn the_terraform_target_stores_the_keys_and_makes_no_machine() {
    let world = World::new();
    world.prov("create cluster a.io --zones us-east-1a --networking cni --target=terraform --out=hcl").exits(0);
    assert!(world.read("hcl/kubernetes.tf").contains("aws_autoscaling_group"));
    assert!(world.all("AutoScalingGroups").is_empty());
    world.prov("get keypairs --name a.io").exits(0).says("kubernetes-ca");
}

#[test]
fn cilium_is_the_default_on_both_clouds_and_karpenter_can_be_chosen() {
    let world = World::new();
    for flags in ["--zones us-east-1a", "--zones us-east1-b --project my-project --topology private --bastion"] {
        assert_eq!(printed(&world, flags)["Cluster a.io"]["networking"], json!({"cilium": {"enableNodePort": true}}));
    }
    for name in ["cilium-eni", "amazonvpc", "kindnet", "flannel-vxlan", "kubenet"] {
        printed(&world, &format!("--zones us-east-1a --networking {name}"));
    }
    let specs =
        printed(&world, "--zones us-east-1a,us-east-1b --instance-manager karpenter --discovery-store s3://oidc");
    let nodes = &specs["InstanceGroup nodes"];
    assert_eq!(json!([nodes["manager"], nodes["subnets"]]), json!(["Karpenter", ["us-east-1a", "us-east-1b"]]));
}

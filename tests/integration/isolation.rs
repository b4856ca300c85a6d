//! What `check` and previews say of machines with no route to the internet.

use crate::support::*;

fn isolated(egress: &str) -> Manifest {
    let mut manifest = Manifest::public();
    manifest.spec["api"] = json!({"loadBalancer": {"type": "Internal"}});
    manifest.spec["subnets"][0]["type"] = json!("Private");
    manifest.spec["subnets"][0]["egress"] = json!(egress);
    manifest
}

fn check(world: &World, manifest: &Manifest) -> Ran {
    world.write("cluster.yaml", &manifest.yaml());
    world.prov("check -f cluster.yaml").exits(0).never_says("cannot tell")
}

#[test]
fn check_lists_what_is_lacking_until_nothing_is() {
    let (world, mut manifest) = (World::new(), isolated("None"));
    check(&world, &Manifest::private()).never_says("internet");
    manifest.spec["packages"] = json!(["nfs-common"]);
    manifest.spec["karpenter"] = json!({"enabled": true});
    for ran in [check(&world, &manifest), world.update(&manifest, "--phase network").exits(0)] {
        ran.says("the machines of `control`, `nodes` have no route to the internet")
            .says("`s3`: for the machines' boot files")
            .says("`sts`: for Karpenter's role")
            .says("`spec.assets.fileRepository`: for the programs on dl.k8s.io")
            .says("helm on get.helm.sh")
            .says("`spec.assets.containerProxy`")
            .says("nfs-common (`packages`)");
    }

    let endpoints = ["s3", "ec2", "elasticloadbalancing", "autoscaling", "sqs", "sts", "iam"];
    manifest.spec["prov"]["vpcEndpoints"] = json!(endpoints);
    manifest.spec["assets"] = json!({"fileRepository": "https://files.internal", "containerProxy": "images.internal"});
    manifest.spec["fileAssets"] = json!([{"name": "apt", "path": "/etc/apt/sources.list", "content": "# a mirror"}]);
    check(&world, &manifest).never_says("internet");
    world.prov("toolbox dump-models -f cluster.yaml").exits(0).says("isolatedVPC");

    manifest.spec["prov"]["vpcEndpoints"][1] = json!({"service": "ec2", "privateDNS": false});
    check(&world, &manifest).says("`ec2` with `privateDNS`").never_says("`s3`");
    manifest.spec["subnets"][0]["zone"] = json!("eu-west-1a");
    manifest.spec["prov"]["vpcEndpoints"] = json!(endpoints[..6]);
    check(&world, &manifest).says("`iam` (it has none in eu-west-1");
}

#[test]
fn routes_that_are_left_to_others_may_lack_a_way_out_and_a_proxy_is_one() {
    let (world, mut manifest) = (World::new(), isolated("External"));
    check(&world, &manifest).says("may have no route to the internet; if so, they lack").says("the endpoint `ec2`");
    manifest.spec["egressProxy"] = json!({"httpProxy": {"host": "proxy.internal", "port": 3128}});
    check(&world, &manifest).never_says("internet");

    let mut unaddressed = Manifest::public();
    unaddressed.groups["nodes"]["associatePublicIp"] = json!(false);
    check(&world, &unaddressed).says("the machines of `nodes` have no route").never_says("`ec2`");

    let mut on_gce = Manifest::on_gce();
    on_gce.spec["subnets"][0]["type"] = json!("Private");
    on_gce.spec["subnets"][0]["egress"] = json!("External");
    check(&world, &on_gce).says("may have no route").says("fileRepository").never_says("the endpoint");
}

//! Input that must not be misread, and limits that must hold.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_link_whose_target_is_gone_is_an_error_and_not_a_removal() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    manifest.groups["nodes"] = Json::Null;
    world.write("manifests/cluster.yaml", &manifest.yaml());
    world.write("overlay/empty.yaml", "let: {}");
    let update = || world.prov("update cluster -f manifests --models overlay --phase iam --prune --yes");
    let record = format!("state/prov/clusters/{NAME}/cluster.json");
    std::fs::create_dir_all(world.path(&record).parent().unwrap()).unwrap();

    for link in ["manifests/nodes.yaml", "overlay/more.yaml", "overlay/files", &record] {
        symlink("gone", world.path(link)).unwrap();
        update().exits(1).says(&format!("{link} is a link to gone, which does not exist")).writes_nothing();
        std::fs::remove_file(world.path(link)).unwrap();
    }
    symlink("loop.yaml", world.path("manifests/loop.yaml")).unwrap();
    update().exits(1).says("cannot read manifests/loop.yaml").writes_nothing();
    std::fs::remove_file(world.path("manifests/loop.yaml")).unwrap();

    // An editor's lock, a link that is no manifest, and a folder are passed over.
    symlink("me@host.1234", world.path("manifests/.#cluster.yaml")).unwrap();
    symlink("gone", world.path("manifests/README.md")).unwrap();
    world.write("manifests/old.yaml/notes", "");
    world.prov("check -f manifests --models overlay").exits(0);
}

/// Starts an apply in a terminal, and closes that while the apply holds the lock and waits for its VPC.
fn apply_and_close_the_terminal(world: &World, shell_setup: &str) -> Child {
    world.write("cluster.yaml", &Manifest::public().yaml());
    let (sender, receiver) = std::sync::mpsc::channel();
    world.proxy.intercept(move |call| {
        if call.action != "ec2:CreateVpc" {
            return None;
        }
        _ = sender.send(());
        Some(Reply { status: 503, code: "RequestLimitExceeded" })
    });
    let line = format!("{shell_setup}exec prov update cluster -f cluster.yaml --phase network --yes");
    let mut terminal = world.program(repository(".venv/bin/python"));
    terminal.arg(repository("tests/integration/safety/terminal.py")).args(["sh", "-c", &line]);
    // The build under test may have any name.
    let folder = tempfile::tempdir_in(world.path("")).unwrap().keep();
    symlink(world.command("").get_program(), folder.join("prov")).unwrap();
    terminal.env("PATH", format!("{}:/usr/bin:/bin", folder.display()));

    let mut child = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    receiver.recv_timeout(Duration::from_secs(120)).unwrap();
    drop(child.stdin.take());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn a_terminal_that_closes_interrupts_an_apply_unless_sighup_is_ignored() {
    let world = World::new();
    assert_eq!(apply_and_close_the_terminal(&world, "").wait().unwrap().code(), Some(130));
    world.prov(&format!("force-unlock {NAME}")).exits(0).says("is not locked");

    // As under `nohup`, but with the output still going to the terminal that is gone.
    let mut apply = apply_and_close_the_terminal(&world, "trap '' HUP; ");
    world.proxy.intercept(|_| None);
    assert_eq!(apply.wait().unwrap().code(), Some(0));
    world.update(&Manifest::public(), "--phase network").changes_nothing();
}

#[test]
fn a_service_that_never_answers_is_given_up_at_the_limit_and_the_reported_time_is_true() {
    let world = World::new();
    world.write("cluster.yaml", &Manifest::public().yaml());
    // The system accepts connections for it, and nothing reads them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut preview = world.command("update cluster -f cluster.yaml --phase network --max-task-duration 5s");
    preview.env("AWS_ENDPOINT_URL_EC2", format!("http://{}", silent.local_addr().unwrap()));

    let started = Instant::now();
    let ran = world.run(&mut preview).exits(1).says("no answer");
    let reported = ran.stderr.split("gave up after ").nth(1).and_then(|rest| rest.split(':').next()).unwrap();
    let reported = humantime::parse_duration(reported).unwrap();
    // The client's own timeout is a minute. Half of that tells the two apart on however busy a machine.
    let margin = Duration::from_secs(30);
    assert!((Duration::from_secs(5)..margin).contains(&reported), "{}", ran.stderr);
    assert!(started.elapsed() - reported < margin, "after {:?}: {}", started.elapsed(), ran.stderr);
}

#[test]
fn a_flood_of_mistakes_is_cut_short_and_counted() {
    let (world, mut manifest) = (World::new(), Manifest::public());
    for number in 0..20_000 {
        manifest.spec[format!("field{number:05}")] = json!(1);
    }
    world.write("cluster.yaml", &manifest.yaml());
    for (flag, code) in [("", 1), ("--allow-unsupported", 0)] {
        let ran = world.prov(&format!("check -f cluster.yaml {flag}")).exits(code);
        assert!(ran.stdout.lines().count() + ran.stderr.lines().count() < 1000, "the list is not cut");
        ran.says("unknown field `spec.field00049`").says("19950 more unknown fields, starting with `spec.field00050`");
    }

    let mut manifest = Manifest::public();
    manifest.spec["cloudLabels"] = (0..3000).map(|number| (format!("label{number}"), json!([]))).collect();
    world.write("cluster.yaml", &manifest.yaml());
    world.prov("check -f cluster.yaml").exits(1).says("2000 more errors are not shown");
}

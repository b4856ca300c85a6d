use std::time::Duration;

use clap::{Args, Subcommand};
use futures::future::BoxFuture;

use super::api_flags::ApiFlags;
use super::get::row;
use super::session::exclusively;
use super::{Ending, Global, Interrupt, Success, rollback};
use crate::cli::flags::parse_duration;
use crate::cli::output;
use crate::cli::spellings::parse_boolean;
use crate::diag::{Diagnostic, Diagnostics};
use crate::names::count;
use crate::ops::access::ClientOptions;
use crate::ops::rolling::{RollOptions, Selection, Survey};
use crate::ops::{self, Failure};
use crate::roll::{Answer, Ask, Pace, RollError, Target};
use crate::spec::GroupRole;
use crate::store::Store;
use crate::value::Value;

/// Scripts written for kops match this line.
const NOTHING_TO_ROLL: &str = "No rolling-update required.";
/// With no validation, only time stands between one machine and the next.
const BLIND_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Subcommand)]
pub enum RollingUpdate {
    /// Replace bastions, then the control plane one at a time, then workers
    #[command(alias = "clusters")]
    Cluster(RollCluster),
}

/// The flags of a command that replaces machines.
#[derive(Args)]
pub struct Rolling {
    /// Neither drain nor validate. Pods are killed, and nothing guards etcd's quorum but the intervals
    #[arg(long = "cloudonly")]
    cloud_only: bool,
    /// How long a node's pods may take to leave
    #[arg(long, default_value = "15m", value_name = "TIME", value_parser = parse_duration)]
    drain_timeout: Duration,
    /// How long a new machine may take to turn healthy
    #[arg(long, default_value = "15m", value_name = "TIME", value_parser = parse_duration)]
    validation_timeout: Duration,
    /// How many looks in a row must find it healthy
    #[arg(long, default_value_t = 2, value_name = "N")]
    validate_count: u16,
    /// The pause between draining a node and terminating it
    #[arg(long, default_value = "5s", value_name = "TIME", value_parser = humantime::parse_duration)]
    post_drain_delay: Duration,
    /// The pause after terminating a worker [default: none; 15s with --cloudonly]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    node_interval: Option<Duration>,
    /// The same for the control plane
    #[arg(long, alias = "master-interval", value_name = "TIME", value_parser = humantime::parse_duration)]
    control_plane_interval: Option<Duration>,
    /// The same for bastions
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    bastion_interval: Option<Duration>,
    /// If a group's new machines never turn healthy, return it to the last complete revision
    #[arg(long)]
    rollback_on_failure: bool,
    /// `false` terminates a machine although its drain timed out [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = parse_boolean)]
    fail_on_drain_error: Option<bool>,
    /// `false` goes on although validation timed out, even if that costs etcd its quorum [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = parse_boolean)]
    fail_on_validate_error: Option<bool>,
    /// Replace one machine at a time, and ask after each whether to go on
    #[arg(short, long)]
    interactive: bool,
    /// Reach the Kubernetes API with a certificate that is signed for this run and lasts this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    admin: Option<Duration>,
    #[command(flatten)]
    api: ApiFlags,
}

/// For a command that changes machines and makes no plan.
#[derive(Args)]
pub struct Consenting {
    /// Carry it out. Without it, the command only shows what it would do
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait for another run that holds the cluster's lock [default: not at all]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    lock_timeout: Option<Duration>,
}

#[derive(Args)]
pub struct RollCluster {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    consenting: Consenting,
    /// Only these groups
    #[arg(long, aliases = ["ig", "instance-groups"], value_delimiter = ',', value_name = "GROUPS")]
    instance_group: Vec<String>,
    /// Only groups with these roles: control-plane, node, bastion
    #[arg(long, aliases = ["role", "roles", "instance-group-role"], value_delimiter = ',', value_name = "ROLES", value_parser = parse_role)]
    instance_group_roles: Vec<GroupRole>,
    /// Also replace the machines that are current
    #[arg(long)]
    force: bool,
    /// Exit with 2 when a preview finds machines to replace
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    rolling: Rolling,
}

pub(super) fn parse_role(text: &str) -> Result<GroupRole, &'static str> {
    match text.to_lowercase().replace('-', "").as_str() {
        "controlplane" | "master" => Ok(GroupRole::ControlPlane),
        "node" => Ok(GroupRole::Node),
        "bastion" => Ok(GroupRole::Bastion),
        "apiserver" => Ok(GroupRole::APIServer),
        _ => Err("use control-plane, node or bastion"),
    }
}

impl Consenting {
    pub fn patience(&self) -> Option<Duration> {
        self.yes.then(|| self.lock_timeout.unwrap_or_default())
    }
}

fn tables(survey: &Survey) -> String {
    let mut groups = vec![row(&["NAME", "ROLE", "STATUS", "NEEDUPDATE", "READY", "TARGET"])];
    let mut machines = vec![row(&["MACHINE", "GROUP", "WHY"])];
    for target @ Target { spec, pool, doomed } in &survey.targets {
        let status = match () {
            _ if target.count() == 0 => "Ready",
            _ if target.is_left_to_the_user() => "LeftToYou",
            _ => "NeedsUpdate",
        };
        let counts = [target.count(), pool.living().count() - doomed.len(), pool.size].map(|count| count.to_string());
        groups.push([row(&[&spec.name, &Value::of(&spec.role).to_string(), status]), counts.to_vec()].concat());
        machines.extend(doomed.iter().map(|(id, why)| row(&[id, &spec.name, why])));
        machines.extend(pool.stale_spares.iter().map(|id| row(&[id, &spec.name, "an old machine in the warm pool"])));
    }
    let mut shown: String =
        [groups, machines].iter().filter(|rows| rows.len() > 1).map(|rows| output::table(rows) + "\n").collect();
    for target in &survey.left_to_karpenter {
        shown += &format!(
            "`{}` is not rolled: Karpenter itself replaces its outdated instances, now {} of {}.\n",
            target.spec.name,
            target.count(),
            target.pool.size
        );
    }
    shown
}

fn explain(error: &RollError) -> Failure {
    let help = match error {
        RollError::Cloud(crate::exec::Stop::Interrupted) => return Failure::Interrupted,
        RollError::Cloud(_) => "mend the cause and run the same command again; it goes on from here",
        RollError::Drain { .. } => {
            "its machine runs on, and is uncordoned; make room for the pod or raise --drain-timeout, and run the same command again"
        }
        RollError::ControlPlane { .. } => {
            "mend that first; to replace the machine that is down, use `prov delete instance`, with --cloudonly if the API is silent"
        }
        RollError::Bystander { .. } => {
            "mend that machine, or replace it with `prov delete instance`, and run the same command again"
        }
        RollError::Unhealthy { .. } => {
            "on the machine, `journalctl -u prov-agent` says what it waits for; mend the manifest or use `prov rollback cluster`, and roll again"
        }
    };
    Diagnostic::error(error.to_string()).help(help).into()
}

/// Reads the answer on a thread of its own, so that the lock is renewed and Ctrl-C is heard in the meantime.
fn ask(progress: String) -> BoxFuture<'static, Answer> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let answer = loop {
            output::note(&format!("{progress} Continue? (Y)es, (N)o, (A)lways [Y]"));
            let mut line = String::new();
            if std::io::stdin().read_line(&mut line).is_err() {
                break Answer::No;
            }
            match line.trim().to_lowercase().as_str() {
                "" | "y" | "yes" => break Answer::Yes,
                "n" | "no" => break Answer::No,
                "a" | "always" => break Answer::Always,
                _ => {}
            }
        };
        _ = sender.send(answer);
    });
    Box::pin(async { receiver.await.unwrap_or(Answer::No) })
}

impl Rolling {
    fn options(&self) -> RollOptions {
        let default = if self.cloud_only { BLIND_INTERVAL } else { Duration::ZERO };
        let &Self { drain_timeout, validation_timeout, validate_count, post_drain_delay, .. } = self;
        let intervals = [self.bastion_interval, self.control_plane_interval, self.node_interval]
            .map(|given| given.unwrap_or(default));
        RollOptions {
            cloud_only: self.cloud_only,
            client: ClientOptions { admin: self.admin, ..self.api.options() },
            pace: Pace {
                drain_timeout,
                validation_timeout,
                validate_count,
                post_drain_delay,
                intervals,
                fail_on_drain_error: self.fail_on_drain_error.unwrap_or(true),
                fail_on_validate_error: self.fail_on_validate_error.unwrap_or(true),
            },
            ask: self.interactive.then_some(ask as Ask),
        }
    }

    /// Shows the survey, and rolls if `yes`. The caller holds the lock.
    pub(super) async fn carry_out(
        &self,
        store: &Store,
        mut survey: Survey,
        yes: bool,
        global: &Global,
        interrupt: &Interrupt,
    ) -> Ending {
        let (name, machines, shown) = (survey.record.name.clone(), count(survey.count(), "machine"), tables(&survey));
        if survey.count() == 0 && !(yes && survey.has_work()) {
            output::result(&format!("{shown}{NOTHING_TO_ROLL}"))?;
            if survey.has_work() {
                output::note(
                    "An earlier roll did not finish. With --yes, this validates its last machines and tidies up.",
                );
            }
            return Ok(Success::Done);
        }
        survey.check()?;
        if self.rollback_on_failure && self.fail_on_validate_error == Some(false) {
            let message =
                "--rollback-on-failure needs validation to fail, which --fail-on-validate-error=false prevents";
            return Err(Diagnostic::error(message).help("give one of them").into());
        }
        if !yes {
            output::result(&format!("{shown}This was a preview. Add --yes to replace {machines}."))?;
            return Ok(Success::ChangesPending);
        }
        output::result(&shown)?;
        match survey.roll(store, &self.options(), &output::note).await? {
            Ok(()) if survey.count() == 0 => {
                output::result(&format!("Finished the earlier roll of {name}.\n{NOTHING_TO_ROLL}"))?
            }
            Ok(()) => output::result(&format!("Replaced {machines} of {name}."))?,
            Err(error) if self.rollback_on_failure && matches!(error, RollError::Unhealthy { .. }) => {
                return Err(self.roll_back(store, &name, &error, global, interrupt).await);
            }
            Err(error) => return Err(explain(&error)),
        }
        Ok(Success::Done)
    }

    /// The command fails even if this goes well.
    async fn roll_back(
        &self,
        store: &Store,
        name: &str,
        error: &RollError,
        global: &Global,
        interrupt: &Interrupt,
    ) -> Failure {
        let RollError::Unhealthy { group, .. } = error else { return explain(error) };
        output::diagnostics(&Diagnostic::warning(format!("{error}; going back")).into());
        let restored = async {
            let number = rollback::restore_group(store, name, group, global, interrupt).await?;
            let selection = Selection { groups: vec![group.clone()], ..Selection::default() };
            let mut survey = Survey::take(
                ops::load_stored(store, name).await?,
                selection,
                &global.identity()?,
                true,
                &interrupt.token,
            )
            .await?;
            survey.roll(store, &self.options(), &output::note).await?.map_err(|error| explain(&error)).map(|()| number)
        };
        let mut errors = Diagnostics::default();
        match restored.await {
            Ok(number) => errors.push(
                Diagnostic::error(error.to_string())
                    .help(format!("`{group}` is back at revision {number}, and healthy")),
            ),
            Err(Failure::Error(more) | Failure::Lifecycle(more) | Failure::Locked(more)) => {
                errors.push(Diagnostic::error(error.to_string()).help("going back has failed too"));
                errors.append(more);
            }
            Err(Failure::Interrupted) => return Failure::Interrupted,
        }
        errors.into()
    }
}

impl RollingUpdate {
    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        let Self::Cluster(command) = self;
        let ((store, record), yes) = (global.stored(command.cluster.as_ref()).await?, command.consenting.yes);
        let (groups, roles) = (command.instance_group.clone(), command.instance_group_roles.clone());
        let work = async {
            let selection = Selection { groups, roles, force: command.force, ..Selection::default() };
            let survey = Survey::take(
                ops::load_stored(&store, &record.name).await?,
                selection,
                &global.identity()?,
                yes,
                &interrupt.token,
            )
            .await?;
            let ending = command.rolling.carry_out(&store, survey, yes, global, interrupt).await?;
            Ok(if command.detailed_exitcode { ending } else { Success::Done })
        };
        exclusively(&store, &record.name, command.consenting.patience(), interrupt, Box::pin(work)).await
    }
}

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};

use super::rolling_update::parse_role;
use super::session::{Session, exclusively};
use super::{Ending, Global, Interrupt, Success, export};
use crate::cli::flags::{Files, Planning, parse_stack};
use crate::cli::output::{self, NO_CHANGES};
use crate::cli::spellings::parse_boolean;
use crate::diag::Diagnostic;
use crate::k8s::kubeconfig;
use crate::names::{count, noun_and_name, quoted, subject};
use crate::ops::access::AccessOptions;
use crate::ops::saved_plan::{Basis, Input, SavedPlan, manifest_digests};
use crate::ops::{self, Draft, Failure, Run, RunOptions, manage};
use crate::plan::{Action, Consent, Goal};
use crate::resource::Phase;
use crate::spec::{GroupRole, Manifest, ManifestKind};
use crate::store::{ClusterRecord, Store};

#[derive(Subcommand)]
pub enum Update {
    /// Make the cloud match the cluster's manifests
    #[command(alias = "clusters")]
    Cluster {
        /// A stored cluster; not needed with -f
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        common: Common,
        /// Delete the instance groups that left the manifest
        #[arg(long)]
        prune: bool,
        #[command(flatten)]
        products: Products,
        #[command(flatten)]
        cluster_flags: ClusterFlags,
    },
    /// Make the cloud match a stack's manifest
    #[command(alias = "stacks")]
    Stack {
        /// A stored stack; not needed with -f
        #[arg(value_name = "NAME", value_parser = parse_stack)]
        stack: Option<String>,
        #[command(flatten)]
        common: Common,
        /// Delete the groups of machines that left the manifest
        #[arg(long)]
        prune: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Target {
    #[default]
    Direct,
    Cloudinit,
    Terraform,
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    planning: Planning,
    /// Save what this preview finds, for --plan
    #[arg(long, value_name = "FILE", conflicts_with_all = ["yes", "plan"])]
    save_plan: Option<PathBuf>,
    /// Do exactly what a saved plan holds, or refuse and say what has moved; --phase takes one part of it
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Replace or delete what holds data, such as etcd volumes
    #[arg(long)]
    allow_data_loss: bool,
    /// Take over resources that carry the cluster's name but are not this state store's
    #[arg(long)]
    adopt: bool,
}

/// What a cluster's update can write besides.
#[derive(Args, Default)]
pub struct Products {
    /// `terraform` writes HCL into --out and leaves the cloud to it; `cloudinit` also writes each group's cloud-config
    #[arg(long, default_value = "direct")]
    target: Target,
    /// The folder for --target's files [default for terraform: out/terraform]
    #[arg(long, value_name = "DIR", required_if_eq("target", "cloudinit"))]
    out: Option<PathBuf>,
    /// After applying, merge the cluster into your kubeconfig, with an administrator's certificate. The next four flags merge it too
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = parse_boolean)]
    create_kube_config: Option<bool>,
    #[command(flatten)]
    entries: export::Entries,
}

#[derive(Args, Default)]
pub struct Downgrade {
    /// Always so: any release of prov may update a cluster whose stored format it reads
    #[arg(long)]
    allow_kops_downgrade: bool,
}

/// The other flags that a stack's update does not have.
#[derive(Args, Default)]
pub struct ClusterFlags {
    /// Leave the other instance groups as they are
    #[arg(long, value_delimiter = ',', value_name = "GROUPS", conflicts_with_all = ["plan", "save_plan"])]
    instance_group: Vec<String>,
    /// Leave the instance groups with other roles as they are: control-plane, node, bastion
    #[arg(long, value_delimiter = ',', value_name = "ROLES", value_parser = parse_role, conflicts_with_all = ["plan", "save_plan"])]
    instance_group_roles: Vec<GroupRole>,
    /// Use the key of this .pub file in place of the stored one
    #[arg(long, value_name = "FILE")]
    ssh_public_key: Option<PathBuf>,
    /// Always so: an update gives all instance groups the new version. `reconcile cluster` holds the workers back
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = parse_boolean)]
    ignore_kubelet_version_skew: Option<bool>,
    /// Always so: an update signs no certificate to call the Kubernetes API, since it never calls it
    #[arg(long)]
    use_kubeconfig: bool,
    #[command(flatten)]
    downgrade: Downgrade,
}

impl ClusterFlags {
    fn chooses_groups(&self) -> bool {
        !self.instance_group.is_empty() || !self.instance_group_roles.is_empty()
    }
}

impl Products {
    /// What goes into the kubeconfig, if the flags ask for one.
    fn access(&self) -> Option<AccessOptions> {
        if !self.create_kube_config.unwrap_or(self.entries.are_given()) {
            return None;
        }
        let mut options = self.entries.options();
        if self.create_kube_config == Some(true) && self.entries.user.is_none() {
            options.admin.get_or_insert(export::ADMIN_LIFE);
        }
        Some(options)
    }
}

impl Update {
    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        let request = match self {
            Self::Cluster { cluster, common, prune, products, cluster_flags } => {
                let name = global.named_cluster(cluster.as_ref())?;
                Request { noun: "cluster", name, common, prune: *prune, products, cluster_flags }
            }
            Self::Stack { stack, common, prune } => Request {
                noun: "stack",
                name: stack.clone(),
                common,
                prune: *prune,
                products: &Products::default(),
                cluster_flags: &ClusterFlags::default(),
            },
        };
        request.run(global, interrupt).await
    }
}

struct Request<'a> {
    noun: &'static str,
    name: Option<String>,
    common: &'a Common,
    prune: bool,
    products: &'a Products,
    cluster_flags: &'a ClusterFlags,
}

impl Request<'_> {
    fn check_flags(&self, options: &RunOptions) -> Result<(), Diagnostic> {
        if self.products.target == Target::Direct && self.products.out.is_some() {
            return Err(Diagnostic::error("--out has no use with --target direct")
                .help("add --target terraform or --target cloudinit"));
        }
        if (self.products.access().is_some() || self.products.target == Target::Cloudinit)
            && !options.phases.contains(&Phase::Cluster)
        {
            return Err(Diagnostic::error("a kubeconfig and cloud-configs come from the cluster phase")
                .help("add it to --phase"));
        }
        if self.products.target == Target::Terraform && (self.common.plan.is_some() || self.common.save_plan.is_some())
        {
            return Err(
                Diagnostic::error("a saved plan cannot hold what Terraform will do").help("use `tofu plan -out`")
            );
        }
        if self.products.target == Target::Terraform && self.cluster_flags.chooses_groups() {
            return Err(Diagnostic::error("Terraform would destroy the instance groups that its files left out")
                .help("write all of them, and use `tofu apply -target`"));
        }
        if self.cluster_flags.ignore_kubelet_version_skew == Some(false) {
            return Err(Diagnostic::error(
                "an update cannot hold the workers back, since it never calls the Kubernetes API",
            )
            .help("use `prov reconcile cluster`, or --instance-group-roles control-plane"));
        }
        if let Some(user) = &self.products.entries.user
            && kubeconfig::read(None)?.auth_infos.iter().all(|known| known.name != *user)
        {
            return Err(Diagnostic::error(format!("your kubeconfig has no user `{user}`")).help("correct --user"));
        }
        self.common.save_plan.as_deref().map_or(Ok(()), |path| ops::check_writable(path, SavedPlan::SIGN))
    }

    fn cluster_name(&self, saved: Option<&SavedPlan>) -> Result<Option<String>, Diagnostic> {
        match (self.name.clone(), saved.map(|saved| &saved.cluster)) {
            (Some(named), Some(saved)) if named != *saved => {
                Err(Diagnostic::error(format!("the saved plan is for the {}, not `{named}`", quoted(saved))))
            }
            (named, saved) => Ok(named.or(saved.cloned())),
        }
    }

    async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        let consent = Consent {
            adopt: self.common.adopt,
            prune: self.prune,
            data_loss: self.common.allow_data_loss,
            workload_data: false,
        };
        let (mut options, mut input) =
            (self.common.planning.options(Goal::Converge, consent, global, interrupt)?, self.common.files.input());
        let saved = self.common.plan.as_deref().map(SavedPlan::read).transpose()?;
        if let Some(saved) = &saved {
            saved.fill_in(&mut options, self.common.planning.scope.names_phases(), &mut input)?;
        }
        self.check_flags(&options)?;
        let (name, given) = Files::from(&input).read_one(self.cluster_name(saved.as_ref())?)?;
        if noun_and_name(&name).0 != self.noun {
            let help = format!("use `prov update {}`", noun_and_name(&name).0);
            return Err(Diagnostic::error(format!("this is the {}, not a {}", quoted(&name), self.noun))
                .help(help)
                .into());
        }
        let hcl_folder = (self.products.target == Target::Terraform)
            .then(|| self.products.out.as_deref().unwrap_or(Path::new(super::terraform::DEFAULT_FOLDER)));
        hcl_folder.map_or(Ok(()), |folder| ops::terraform::check_folder(folder, &name, &options.phases))?;
        let key_file = self.cluster_flags.ssh_public_key.as_deref();
        if key_file.is_some() && given.iter().any(|manifest| manifest.kind == ManifestKind::SSHCredential) {
            let message = "both --ssh-public-key and an SSHCredential in the files give the SSH key";
            return Err(Diagnostic::error(message).help("keep one of them").into());
        }
        let store = global.store_of(&name).await?;
        let make_draft = |mut record: ClusterRecord| {
            let stored = (saved.is_some() || self.common.save_plan.is_some()).then(|| manifest_digests(&record));
            ops::merge_for_update(&mut record, &given);
            if let Some(path) = key_file {
                super::secrets::set_key(&mut record, path)?;
            }
            if let Some(saved) = &saved {
                saved.lend_checksums(&mut record);
            }
            let draft = Draft::new(record, &given, &options)?;
            let basis = stored.map(|stored| Basis::of(&draft, stored));
            saved.as_ref().zip(basis.as_ref()).map_or(Ok(()), |(saved, basis)| saved.check_basis(basis))?;
            Ok::<_, Failure>((draft, basis))
        };
        // A mistake in the input is reported before any lock is taken or waited for.
        let (mut draft, mut basis) = make_draft(manage::load_for(&store, &name, &given).await?)?;
        let work = async {
            if self.common.planning.yes {
                let record = manage::load_for(&store, &name, &given).await?;
                if !record.has_origin_of(&draft.record) {
                    (draft, basis) = make_draft(record)?;
                }
            }
            if hcl_folder.is_some() {
                ops::terraform::divide(&mut draft)?;
            }
            let ClusterFlags { instance_group, instance_group_roles, .. } = self.cluster_flags;
            let held = draft.tasks_of_other_groups(instance_group, instance_group_roles)?;
            let mut run = Run::prepare(&store, draft, &given, options.clone()).await?;
            if !held.is_empty() {
                run.hold(held).await?;
            }
            let mut session = Session::show(&run, &self.common.planning, &input)?;
            let ending = match hcl_folder {
                Some(folder) => super::terraform::carry_out(&mut run, session, folder, interrupt).await?,
                None => {
                    let closing = async {
                        saved.as_ref().map_or(Ok(()), |saved| saved.check_cloud(&run))?;
                        let closing =
                            carry_out(&mut run, &mut session, self.products.out.as_deref(), interrupt).await?;
                        self.save(&run, &input, basis, closing)
                    };
                    let closing = closing.await;
                    session.end(closing)?
                }
            };
            if let Some(access) = self.products.access()
                && self.common.planning.yes
            {
                output::note(
                    &export::write(&store, &run.record, &access, None, self.products.entries.user.as_deref()).await?,
                );
            }
            Ok(ending)
        };
        exclusively(&store, &name, self.common.planning.patience(), interrupt, Box::pin(work)).await
    }

    /// Adds to the closing words how to apply what it saves.
    fn save(&self, run: &Run<'_>, input: &Input, basis: Option<Basis>, closing: String) -> Result<String, Failure> {
        let Some((path, basis)) = self.common.save_plan.as_ref().zip(basis) else { return Ok(closing) };
        SavedPlan::write(run, input, basis, path)?;
        Ok(format!(
            "{closing}\nSaved the plan. Apply exactly this with: prov update {} --plan {} --yes",
            self.noun,
            path.display()
        ))
    }
}

/// Returns the closing words. `out` is a folder for each group's cloud-config.
async fn carry_out(
    run: &mut Run<'_>,
    session: &mut Session<'_>,
    out: Option<&Path>,
    interrupt: &Interrupt,
) -> Result<String, Failure> {
    session.check(run).await?;
    if run.options.applying {
        session.apply(run, interrupt).await?;
    }
    if let Some(folder) = out {
        let (files, has_stand_ins) = ops::cloudinit::write(run, folder)?;
        let caveat = if has_stand_ins {
            " They hold stand-ins for what is not made yet, and cannot boot a machine."
        } else {
            ""
        };
        output::note(&format!("Wrote {} into {}.{caveat}", count(files, "cloud-config"), folder.display()));
    }
    Ok(closing_words(run, &session.tally()))
}

/// Previews or applies a draft, for the commands that need no more than that. The caller holds the lock.
/// Also gives the groups whose machines it leaves out of date.
pub(super) async fn plainly(
    store: &Store,
    draft: Draft,
    given: &[Manifest],
    options: RunOptions,
    planning: &Planning,
    interrupt: &Interrupt,
) -> Result<(Success, Vec<String>), Failure> {
    let mut run = Run::prepare(store, draft, given, options).await?;
    let mut session = Session::show(&run, planning, &Input::default())?;
    let closing = carry_out(&mut run, &mut session, None, interrupt).await;
    Ok((session.end(closing)?, run.plan.outdated_groups()))
}

fn closing_words(run: &Run<'_>, tally: &str) -> String {
    let (name, phases) = (&run.record.name, &run.options.phases);
    let (whole, title) = (subject(name), if run.record.is_stack() { subject(name) } else { name.clone() });
    let named = phases.iter().filter(|phase| **phase != Phase::Addons || !phases.contains(&Phase::Cluster));
    let scope = match named.map(|phase| phase.name()).collect::<Vec<_>>()[..] {
        [one] => format!("the {one} phase of {title}"),
        [one, other] => format!("the {one} and {other} phases of {title}"),
        _ => title,
    };
    let mut lines = vec![match (run.options.applying, run.plan.has_changes()) {
        (false, _) if !run.plan.blockers.is_empty() => {
            "This was a preview. The apply would stop: see the warnings.".to_owned()
        }
        (_, false) => NO_CHANGES.to_owned(),
        (false, true) => "This was a preview. Add --yes to apply it.".to_owned(),
        (true, true) => {
            let revision =
                run.record.revisions.last().map(|revision| format!(" This is revision {}.", revision.number));
            format!("Applied {scope}: {tally}.{}", revision.unwrap_or_default())
        }
    }];
    if run.options.applying {
        let next =
            run.next_phase().map(|next| format!("Next is the {next} phase: prov update {whole} --phase {next} --yes"));
        lines.extend(next);
        let is_cluster = run.configuration.spec.is_some();
        if is_cluster && !run.plan.outdated_groups().is_empty() {
            lines.push(format!(
                "Running machines keep their old settings until: prov rolling-update cluster {name} --yes"
            ));
        }
        if is_cluster && run.plan.steps.iter().any(|step| step.schema.runs_machines && step.action == Action::Create) {
            lines.push(format!("Machines are starting. Wait for them with: prov validate cluster {name} --wait 10m"));
        }
    }
    let outputs = run.record.exports.iter().flatten().filter(|_| run.options.applying);
    lines.extend(
        outputs.map(|(name, value)| format!("  {name} = {}", value.to_string().replace(char::is_control, " "))),
    );
    lines.join("\n")
}

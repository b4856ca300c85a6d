use std::io::{IsTerminal, Write};

use clap::{Args, Subcommand};

use super::{Ending, Global, Success};
use crate::cli::flags::parse_stack;
use crate::cli::global::variable;
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics, Source};
use crate::names::{noun_and_name, subject};
use crate::ops::manage;
use crate::spec::{self, ManifestKind};

#[derive(Subcommand)]
pub enum Edit {
    /// Change the stored Cluster
    #[command(alias = "clusters")]
    Cluster {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        changes: Changes,
    },
    /// Change a stored Stack
    #[command(alias = "stacks")]
    Stack {
        #[arg(value_name = "NAME", value_parser = parse_stack)]
        stack: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Change a stored InstanceGroup
    #[command(name = "instancegroup", visible_aliases = ["ig", "instancegroups"])]
    Group {
        group: String,
        #[command(flatten)]
        changes: Changes,
    },
}

/// With neither --set nor --unset, $VISUAL or $EDITOR opens.
#[derive(Args)]
pub struct Changes {
    /// Set a field, as in spec.maxSize=5 or spec.cloudLabels[a.io/team]=web; a single value is added to a list
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Remove a field, or an item such as spec.sshAccess[0]
    #[arg(long, value_name = "PATH")]
    unset: Vec<String>,
    /// Warn of fields that prov does not implement, instead of stopping
    #[arg(long)]
    allow_unsupported: bool,
}

impl Edit {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let (cluster, kind, group, changes) = match self {
            Self::Cluster { cluster, changes } => {
                (global.required_cluster(cluster.as_ref())?, ManifestKind::Cluster, None, changes)
            }
            Self::Stack { stack, changes } => (stack.clone(), ManifestKind::Stack, None, changes),
            Self::Group { group, changes } => {
                (global.required_cluster(None)?, ManifestKind::InstanceGroup, Some(group), changes)
            }
        };
        let store = global.store_of(&cluster).await?;
        let mut record = manage::load_for(&store, &cluster, &[]).await?;
        let old = super::get::find(&record, kind, group.map_or(noun_and_name(&cluster).1, String::as_str))?.clone();

        let draft =
            if changes.set.is_empty() && changes.unset.is_empty() { Some(open_editor(&old.text)?) } else { None };
        let stored = async {
            let source = match (&draft, old.parse()?.first()) {
                (Some(file), _) => crate::yaml::read_file(file)?,
                (None, Some(manifest)) => Source::new(
                    format!("<edited {kind} {}>", old.name),
                    spec::edit::apply(manifest, &changes.set, &changes.unset)?,
                ),
                (None, None) => Source::new("<empty>", ""),
            };
            if source.text == old.text {
                return Ok(false);
            }
            output::diagnostics(&manage::with_edit(
                &mut record,
                &old,
                &source,
                changes.allow_unsupported,
                &global.customization(),
            )?);
            store.save(&mut record).await.map(|()| true)
        };
        let is_changed = stored.await.map_err(|mut errors: Diagnostics| {
            if let Some(path) = draft.and_then(|file| file.keep().ok()) {
                errors.push(
                    Diagnostic::error("nothing was stored")
                        .help(format!("your edit is in {0}; mend it and run `prov replace -f {0}`", path.display())),
                );
            }
            errors
        })?;
        output::result(&if is_changed {
            format!("Stored {kind} {}", old.name)
        } else {
            "Nothing was changed.".to_owned()
        })?;
        if is_changed {
            output::note(&format!("The cloud is unchanged. Preview with: prov update {}", subject(&cluster)));
        }
        Ok(Success::Done)
    }
}

/// The user's editor, or `vi` on a terminal.
pub(super) fn editor() -> Option<String> {
    let named = ["VISUAL", "EDITOR", "KUBE_EDITOR"].into_iter().find_map(variable);
    named.or_else(|| std::io::stdin().is_terminal().then(|| "vi".to_owned()))
}

/// Returns the file that holds the edited text.
pub(super) fn open_editor(text: &str) -> Result<tempfile::TempPath, Diagnostic> {
    let editor = editor()
        .ok_or_else(|| Diagnostic::error("there is no terminal for an editor").help("use --set, or set EDITOR"))?;
    let failed =
        |cause: String| Diagnostic::error(format!("cannot edit with `{editor}`: {cause}")).help("nothing was stored");
    let mut file = tempfile::Builder::new()
        .prefix("prov-edit-")
        .suffix(".yaml")
        .tempfile()
        .map_err(|error| failed(error.to_string()))?;
    file.write_all(text.as_bytes()).map_err(|error| failed(error.to_string()))?;
    let (path, words) = (file.into_temp_path(), shlex::split(&editor).unwrap_or_default());
    let (program, arguments) = words.split_first().ok_or_else(|| failed("it is not a command".into()))?;
    match std::process::Command::new(program).args(arguments).arg(&path).status() {
        Ok(status) if status.success() => Ok(path),
        Ok(status) => Err(failed(status.to_string())),
        Err(error) => Err(failed(error.to_string())),
    }
}

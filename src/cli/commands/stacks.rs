//! `get stacks`, and a stack's outputs.

use crate::cli::ending::{Ending, Success};
use crate::cli::global::Global;
use crate::cli::output;
use crate::cli::output::{Format, applied_phases, print, print_manifests, row};
use crate::diag::Diagnostic;
use crate::names::{noun_and_name, quoted, subject};
use crate::ops;
use crate::ops::config::imports;
use crate::store::Store;

pub(super) async fn list(names: &[String], format: Format, global: &Global) -> Ending {
    let names = if names.is_empty() { global.all_stored("stacks", Store::stacks).await? } else { names.to_vec() };
    let (mut rows, mut manifests) = (vec![row(&["NAME", "REGION", "APPLIED PHASES", "OUTPUTS", "USES"])], Vec::new());
    for name in &names {
        let (_, record) = global.load(name).await?;
        let own = ops::stored_manifests(record.intent(), &[])?;
        let region = own.first().and_then(|stack| stack.root.get("spec")?.get("region")?.text()).unwrap_or_default();
        let outputs: Vec<&str> = record.progress().exports.iter().flatten().map(|(name, _)| name.as_str()).collect();
        let used: Vec<String> = imports::stacks_named(&own).iter().map(|stack| noun_and_name(stack).1.into()).collect();
        rows.push(row(&[noun_and_name(name).1, region, &applied_phases(&record), &outputs.join(","), &used.join(",")]));
        manifests.extend(own);
    }
    match format {
        Format::Table => output::result(&output::table(&rows))?,
        _ => print_manifests(&manifests, format)?,
    }
    Ok(Success::Done)
}

pub(super) async fn outputs(stack: &str, format: Format, global: &Global) -> Ending {
    let (_, record) = global.load(stack).await?;
    let outputs = record.progress().exports.as_ref().ok_or_else(|| {
        Diagnostic::error(format!("{} has not been applied", quoted(stack)))
            .help(format!("run `prov update {} --yes`", subject(stack)))
    })?;
    let rows = outputs.iter().map(|(name, value)| row(&[name, &value.to_string()]));
    let rows: Vec<_> = [row(&["NAME", "VALUE"])].into_iter().chain(rows).collect();
    print(format, &outputs, || output::table(&rows))?;
    Ok(Success::Done)
}

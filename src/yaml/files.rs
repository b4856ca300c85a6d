//! Reading YAML files as text.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diag::{Diagnostic, Diagnostics, Source};

const SIZE_LIMIT: u64 = 16 << 20;

/// Fails if the path leads through a symbolic link whose target is gone. The system reports that as "not found", but
/// nobody has removed the file, so it must not count as removed.
pub fn check_links(path: &Path) -> io::Result<()> {
    let is_broken = |link: &&Path| link.is_symlink() && matches!(link.try_exists(), Ok(false));
    // A slash at the end would make the system follow the last link.
    let path = path.components().as_path();
    let Some(link) = path.ancestors().find(is_broken) else { return Ok(()) };
    let target = link.read_link()?;
    Err(io::Error::other(format!(
        "{} is a link to {}, which does not exist; restore the target, or remove the link",
        link.display(),
        target.display()
    )))
}

pub fn read_file(path: &Path) -> Result<Arc<Source>, Diagnostics> {
    let name = path.display().to_string();
    let file = check_links(path).and_then(|()| std::fs::File::open(path));
    read(file.map_err(|error| unreadable(&name, &error))?, &name)
}

pub fn read_stdin() -> Result<Arc<Source>, Diagnostics> {
    read(std::io::stdin(), "<stdin>")
}

pub fn read(reader: impl Read, name: &str) -> Result<Arc<Source>, Diagnostics> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        let message = format!("{name} is larger than {} MiB", SIZE_LIMIT >> 20);
        return Err(Diagnostic::error(message).help("check that this is the file you meant").into());
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().matches('\n').count() + 1;
        return Err(Diagnostic::error(format!("{name}:{line}: this is not UTF-8 text"))
            .help("save it as UTF-8")
            .into());
    }
    // Files that were joined keep a byte order mark each.
    Ok(Source::new(name, text.replace("\r\n", "\n").replace("---\n\u{feff}", "---\n")))
}

/// The YAML and JSON files directly in a folder, by name.
pub fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>, Diagnostics> {
    let none = || Diagnostic::error(format!("{} holds no .yaml, .yml or .json file", folder.display())).into();
    Some(yaml_files_if_any(folder)?).filter(|files| !files.is_empty()).ok_or_else(none)
}

pub fn yaml_files_if_any(folder: &Path) -> Result<Vec<PathBuf>, Diagnostics> {
    let name = folder.display().to_string();
    let listing = check_links(folder).and_then(|()| std::fs::read_dir(folder));
    let entries = listing.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| unreadable(&name, &error))?;
    // An entry that cannot be examined stays, so that reading it fails. Leaving it out would remove what it declares.
    files.retain(|path| has_yaml_name(path) && !path.metadata().is_ok_and(|found| !found.is_file()));
    files.sort();
    Ok(files)
}

pub fn has_yaml_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    // Emacs locks a file that it edits with a link of such a name, which leads nowhere.
    let is_lock = path.is_symlink() && path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".#");
    ["yaml", "yml", "json"].iter().any(|known| extension == *known) && !is_lock
}

fn unreadable(name: &str, error: &io::Error) -> Diagnostics {
    Diagnostic::error(format!("cannot read {name}: {error}")).into()
}

//! Results go to stdout; everything else goes to stderr. Both drop colour unless they are a terminal.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use super::{events, github};
use crate::diag::{Diagnostic, Diagnostics};

/// Prints a result. A reader that has left is no error, and must not stop an apply.
pub fn result(text: &str) -> Result<(), Diagnostic> {
    write(text).or_else(|error| if has_reader_left(&error) { Ok(()) } else { Err(unwritten(&error)) })
}

/// For a command that does nothing but print, and so ends with its reader.
pub fn result_or_end(text: &str) -> Result<(), Diagnostic> {
    write(text).map_err(|error| if has_reader_left(&error) { std::process::exit(0) } else { unwritten(&error) })
}

/// A terminal that has closed fails as a bad disk does, and no longer says that it is a terminal.
fn has_reader_left(error: &std::io::Error) -> bool {
    let stdout = std::io::stdout().as_fd().try_clone_to_owned().map(File::from);
    let is_device = stdout.and_then(|file| file.metadata()).is_ok_and(|found| found.file_type().is_char_device());
    error.kind() == ErrorKind::BrokenPipe || (error.raw_os_error() == Some(libc::EIO) && is_device)
}

fn write(text: &str) -> std::io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    writeln!(stdout, "{}", text.trim_end_matches('\n')).and_then(|()| stdout.flush())
}

fn unwritten(error: &std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write the output: {error}"))
}

pub fn note(text: &str) {
    if events::is_on() {
        events::emit("info", events::Event::Message { message: text });
    } else {
        _ = writeln!(anstream::stderr().lock(), "{}", github::inert(text));
    }
}

pub fn diagnostics(diagnostics: &Diagnostics) {
    for diagnostic in diagnostics.iter() {
        if events::is_on() {
            events::diagnostic(diagnostic);
        } else {
            note(&format!("{}{}", diagnostic.render(true), if diagnostic.span.is_some() { "\n" } else { "" }));
            github::annotate(diagnostic);
        }
    }
}

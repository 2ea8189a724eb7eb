//! Where results go. A file appears whole or not at all, and a bad path is refused before the run.

use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::exit::Error;

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Accepts a reader that has gone, as `head` does, but no other failure to print.
pub fn printed(outcome: io::Result<()>) -> Result<(), Error> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::bad_input(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn make_folder(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path)
        .map_err(|error| Error::bad_input(format!("cannot make the folder {}: {error}", path.display())))
}

/// A place that has been found writable.
#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    /// A file to create or replace.
    File(PathBuf),
    /// A device or a pipe, which must be written to and never replaced.
    Special(PathBuf),
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(path).map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new().prefix(".copycheck-").permissions(permissions).tempfile_in(path.parent().unwrap_or(path))
}

fn refusal(path: &Path, error: &io::Error) -> Error {
    // The kind alone, because the full text would name the temporary file.
    let cause = if error.kind() == io::ErrorKind::Other { error.to_string() } else { error.kind().to_string() };
    Error::bad_input(format!("cannot write {}: {cause}", path.display()))
}

impl Destination {
    pub fn check(path: &Path) -> Result<Destination, Error> {
        let check = || match fs::metadata(path) {
            _ if path == Path::new("-") => Ok(Destination::Stdout),
            Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => Ok(Destination::Special(path.to_owned())),
            // A link is followed, so that its target is replaced and not the link.
            Ok(_) => fs::canonicalize(path).map(Destination::File),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(io::ErrorKind::IsADirectory.into()),
            Err(_) => {
                let path = std::path::absolute(path)?;
                let folder = fs::canonicalize(path.parent().unwrap_or(&path));
                let folder = folder.map_err(|_| io::Error::other("its folder does not exist"))?;
                Ok(Destination::File(folder.join(path.file_name().unwrap_or_default())))
            }
        };
        let checked = check().and_then(|destination| match &destination {
            Destination::File(path) => beside(path).map(|_| destination),
            _ => Ok(destination),
        });
        checked.map_err(|error| refusal(path, &error))
    }

    /// Checks several at once, and refuses two that are the same.
    pub fn check_all<const N: usize>(paths: [&Option<PathBuf>; N]) -> Result<[Option<Destination>; N], Error> {
        let mut checked = [const { None }; N];
        for (place, path) in paths.into_iter().enumerate() {
            let Some(path) = path else { continue };
            let destination = Some(Destination::check(path)?);
            if checked.contains(&destination) && !matches!(destination, Some(Destination::Special(_))) {
                return Err(Error::bad_input(format!("two reports would both go to {}", path.display())));
            }
            checked[place] = destination;
        }
        Ok(checked)
    }

    /// Whether writing here would replace `file`.
    pub fn is_at(&self, file: &Path) -> bool {
        let Destination::File(own) = self else { return false };
        match fs::canonicalize(file) {
            Ok(file) => file == *own,
            Err(_) => Destination::check(file).is_ok_and(|other| other == *self),
        }
    }

    /// Refuses to replace `file`, which the command itself needs.
    pub fn spare(&self, file: &Path) -> Result<(), Error> {
        match self.is_at(file) {
            true => Err(Error::bad_input(format!("the output would replace {}; write it elsewhere", file.display()))),
            false => Ok(()),
        }
    }

    pub fn write(&self, text: &str) -> Result<(), Error> {
        let (path, outcome) = match self {
            Destination::Stdout => return printed(writeln!(io::stdout(), "{}", text.trim_end())),
            Destination::Special(path) => (
                path,
                OpenOptions::new().write(true).open(path).and_then(|mut file| writeln!(file, "{}", text.trim_end())),
            ),
            Destination::File(path) => {
                let replace = |mut file: NamedTempFile| {
                    writeln!(file, "{}", text.trim_end())?;
                    file.as_file().sync_all()?;
                    file.persist(path).map(drop).map_err(|error| error.error)
                };
                (path, beside(path).and_then(replace))
            }
        };
        outcome.map_err(|error| refusal(path, &error))
    }

    /// Prints text for people: on standard output, unless one of the reports goes there.
    pub fn print_beside(reports: &[&Option<Destination>], text: &str) -> Result<(), Error> {
        if reports.contains(&&Some(Destination::Stdout)) {
            say(text);
            return Ok(());
        }
        Destination::Stdout.write(text)
    }

    pub fn write_json(&self, value: &impl serde::Serialize) -> Result<(), Error> {
        self.write(&serde_json::to_string_pretty(value).map_err(|error| Error::bad_input(error.to_string()))?)
    }
}

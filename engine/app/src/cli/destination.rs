//! Where an export goes: to standard output, or to a file that appears only once it is whole.

use crate::export::Format;
use anyhow::{Context, Result, anyhow, bail};
use atomic_write_file::{AtomicWriteFile, unix::OpenOptionsExt};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Options {
    /// The format to write [default: by the extension of --output]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The file to write or replace [default: standard output]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Dropping it leaves the file as it was.
pub(super) struct Destination {
    /// `None` if the user has named neither a format nor a file.
    pub format: Option<Format>,
    /// `None` for standard output.
    file: Option<(PathBuf, File)>,
    /// The same file, if it has no name until it is whole, so that not even `kill -9` leaves a part of it behind.
    unfinished: Option<AtomicWriteFile>,
}

fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "jsonl" | "ndjson" | "json" => Ok(Format::Jsonl),
        "csv" => Ok(Format::Csv),
        "parquet" => Ok(Format::Parquet),
        _ => bail!("{} does not end in .jsonl, .csv or .parquet; pass --format", path.display()),
    }
}

fn create(path: &Path) -> io::Result<(File, Option<AtomicWriteFile>)> {
    // A pipe or a device must not be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let unfinished = AtomicWriteFile::options().preserve_owner(false).open(path)?;
    Ok((unfinished.try_clone()?, Some(unfinished)))
}

impl Options {
    /// Comes before the work, so that a mistake here costs no time.
    pub fn open(self) -> Result<Destination> {
        let format = self.format.map(Ok).or_else(|| self.output.as_deref().map(format_of)).transpose()?;
        let format = format.map(Format::available).transpose().map_err(|why| anyhow!(why))?;
        let Some(path) = self.output.filter(|path| !["/dev/stdout", "/dev/fd/1"].map(Path::new).contains(&&**path))
        else {
            if format == Some(Format::Parquet) && io::stdout().is_terminal() {
                bail!("Parquet is not for a terminal; pass --output");
            }
            return Ok(Destination { format, file: None, unfinished: None });
        };
        // It is a link's target that is replaced.
        let path = path.canonicalize().unwrap_or(path);
        let (file, unfinished) = create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Destination { format, file: Some((path, file)), unfinished })
    }
}

impl Destination {
    /// Runs `write` on a thread of its own, so that a signal is handled meanwhile, and removes the unfinished file.
    pub async fn fill(self, write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()> + Send + 'static) -> Result<()> {
        let Some((path, mut file)) = self.file else {
            return tokio::task::spawn_blocking(|| write(&mut io::stdout()).and_then(|()| Ok(io::stdout().flush()?)))
                .await?;
        };
        let replaces = self.unfinished.is_some();
        let fill = move || {
            write(&mut file)?;
            replaces.then(|| file.sync_all()).transpose().map_err(anyhow::Error::from)
        };
        let failed = || format!("cannot export to {}", path.display());
        tokio::task::spawn_blocking(fill).await?.with_context(failed)?;
        self.unfinished.map_or(Ok(()), AtomicWriteFile::commit).with_context(failed)
    }
}

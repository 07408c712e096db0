//! `replay`, which always runs in this process.

use super::output::{Format, Sheet};
use super::span::Range;
use super::workspace::Workspace;
use anyhow::Result;
use eyewall_runtime::{Access, Emission, Emitted, Replay};
use eyewall_spouts::unquoted;
use futures::StreamExt;
use serde_json::Value;
use std::io::{self, BufWriter, Write};
use std::pin::pin;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The topology's name; `status` lists them
    topology: String,
    #[command(flatten)]
    range: Range,
    /// Show only these spouts and bolts
    #[arg(long, value_delimiter = ',', value_name = "BOLT,...")]
    bolt: Vec<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

pub(super) async fn replay(workspace: &Workspace, Args { topology, range, bolt, format }: Args) -> Result<()> {
    let replay = Replay { bolts: bolt.into_iter().collect(), ..range.into() };
    let emissions = workspace.engine(Access::Read).await?.replay(&topology, replay).await?;
    let (sender, played) = async_channel::bounded(1);
    let play = async move {
        let mut emissions = pin!(emissions);
        while let Some(some) = emissions.next().await
            && sender.send(some).await.is_ok()
        {}
    };
    // On a thread of its own, so that the next records run meanwhile, and a reader that stalls holds up no signal.
    let print = move || {
        let buffered = || BufWriter::new(io::stdout());
        let (mut plain, mut sheet) = (buffered(), Sheet::new(format, buffered()));
        if format != Format::Jsonl {
            sheet.header(["offset", "bolt", "emits"])?;
        }
        let outcome = loop {
            match played.recv_blocking().ok().transpose() {
                Ok(Some(some)) if format == Format::Jsonl => {
                    some.iter().try_for_each(|it| it.write_line(&mut plain))?
                }
                Ok(Some(some)) => some.iter().try_for_each(|it| sheet.row(cells(it)))?,
                end => break end.map(drop),
            }
        };
        plain.flush()?;
        sheet.finish()?;
        Ok(outcome?)
    };
    let mut printing = tokio::task::spawn_blocking(print);
    tokio::select! {
        printed = &mut printing => printed?,
        () = play => printing.await?,
    }
}

fn cells(Emission { offset, bolt, what }: &Emission) -> [Value; 3] {
    let what = match what {
        Emitted::Tuple(tuple) if tuple.get().starts_with('"') => unquoted(tuple.get()).into_owned(),
        Emitted::Tuple(tuple) => tuple.get().into(),
        Emitted::Type(name) => format!("<{name}>"),
        Emitted::Row { key, value } => [key.get(), " += ", value.get()].concat(),
        Emitted::Rejected(reason) => format!("rejected: {reason}"),
    };
    [(*offset).into(), bolt.as_str().into(), what.into()]
}

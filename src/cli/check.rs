use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Outcome, stdout, warn_if_torn};
use crate::analysis::check::check;
use crate::analysis::client_error::ClientError;
use crate::analysis::describe::count;
use crate::capture::Capture;
use crate::client;
use crate::record::{Body, Finding, Record, Severity, clock};
use crate::wire::text::printable;

/// Say what went wrong in a capture, and what to change. Exits with 1 if there is an error
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap check session.jsonl
  runetap check session.jsonl --client-error 'T2 - 1,184,162 - 4,3072,3090 - 1,-97,-1,0,'")]
pub struct Args {
    /// A capture from `proxy`, `demo`, `import` or `export`
    #[arg(required_unless_present = "client_error")]
    capture: Option<PathBuf>,
    /// Explain a client's T1 or T2 line, and find its packet
    #[arg(long, value_name = "LINE")]
    client_error: Option<String>,
    /// Without a capture, the revision that names the line's opcodes
    #[arg(long, value_name = "NAME|FILE")]
    protocol: Option<String>,
    /// Print one finding record a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let capture = args.capture.map(Capture::open).transpose()?;
    let mut records = Vec::new();
    let mut out = stdout();
    if let Some(error) = args
        .client_error
        .as_deref()
        .map(str::parse::<ClientError>)
        .transpose()?
    {
        records.push(match &capture {
            Some(capture) => error.locate(capture)?,
            None => {
                let protocol = args
                    .protocol
                    .as_deref()
                    .map(client::load_protocol)
                    .transpose()?;
                Record {
                    seq: 0,
                    time_us: 0,
                    conn: None,
                    body: Body::Finding(error.explain(protocol.as_deref())),
                }
            }
        });
    }
    records.extend(capture.as_ref().map(check).transpose()?.unwrap_or_default());
    let mut totals = [0; 3];
    for record in &records {
        let Body::Finding(finding) = &record.body else {
            continue;
        };
        totals[finding.severity as usize] += 1;
        if args.json {
            writeln!(out, "{}", serde_json::to_string(record)?)?
        } else {
            print(&mut out, record, finding)?
        }
    }
    let [errors, warnings, notes] = totals;
    if !args.json && records.is_empty() {
        writeln!(out, "Nothing is wrong.")?;
    } else if !args.json {
        writeln!(
            out,
            "{}, {}, {}.",
            count(errors, "error"),
            count(warnings, "warning"),
            count(notes, "note")
        )?;
    }
    out.flush()?;
    capture.iter().for_each(warn_if_torn);
    Ok(if totals[Severity::Error as usize] > 0 {
        Outcome::Found
    } else {
        Outcome::Success
    })
}

fn print(out: &mut impl Write, record: &Record, finding: &Finding) -> Result<()> {
    writeln!(out, "{}", record.body.summary())?;
    let place = [
        record.conn.map(|conn| format!("connection {conn}")),
        finding
            .from
            .zip(finding.offset)
            .map(|(from, offset)| format!("the {from}'s offset {offset}")),
        (record.seq > 0).then(|| format!("record {} at {}", record.seq, clock(record.time_us))),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
    if !place.is_empty() {
        writeln!(out, "  Where: {place}")?;
    }
    finding
        .evidence
        .iter()
        .try_for_each(|line| writeln!(out, "  - {}", printable(line)))?;
    for (nth, line) in finding
        .next_step
        .iter()
        .flat_map(|step| step.lines())
        .enumerate()
    {
        writeln!(
            out,
            "  {:6}{}",
            if nth == 0 { "Next:" } else { "" },
            printable(line)
        )?;
    }
    Ok(writeln!(out)?)
}

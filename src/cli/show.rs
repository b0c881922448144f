use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;

use super::reading::{Reading, warn_of_cache};
use super::{Outcome, note, stdout, warn_if_torn, warn_if_unknown_is_kept};
use crate::analysis::describe::{Summary, summary, tree};
use crate::analysis::filter::Filter;
use crate::analysis::symbols::Symbols;
use crate::capture::Capture;
use crate::record::{Body, RecordRef, clock};
use crate::wire::text::printable;

/// Print a capture's records
#[derive(clap::Args)]
#[command(after_help = "Examples:
  runetap show session.jsonl --filter 'name == VARP_LARGE and id == 7 and value > 500000'
  runetap show session.jsonl --filter 'varbit == 26 or finding' --json")]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Only the records that match, such as 'from == client'
    #[arg(long, value_name = "EXPR")]
    filter: Option<String>,
    /// Print each record's line of JSON
    #[arg(long)]
    json: bool,
    /// Print every field under its record, with its wire type
    #[arg(long, conflicts_with = "json")]
    fields: bool,
}

const INDENT: &str = "          ";

pub fn run(args: Args) -> Result<Outcome> {
    let capture = Capture::open(&args.reading.capture)?;
    let mut symbols = args.reading.symbols()?.read_ahead(&capture)?;
    let filter = Filter::for_capture(args.filter.as_deref().unwrap_or(""), &capture, &symbols)?;
    let mut out = stdout();
    let mut shown = 0u64;
    capture.scan(|record| {
        if record.kind != "definitions" {
            symbols.learn(record)?;
        }
        if !out.get_ref().is_closed() && filter.matches(record) {
            if args.json {
                writeln!(out, "{}", record.line)?;
            } else {
                if shown == 0 {
                    writeln!(
                        out,
                        "{:>7}  {:<11}  conn  from    {:<28}  summary",
                        "seq", "time", "name"
                    )?;
                }
                print(&mut out, record, &symbols, args.fields)?;
            }
            shown += 1;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    out.flush()?;
    if shown == 0 && !args.json {
        note(if args.filter.is_some() {
            "No record matches the filter."
        } else {
            "The capture has no records."
        });
    }
    warn_if_torn(&capture);
    warn_if_unknown_is_kept(&capture);
    warn_of_cache(&symbols);
    Ok(Outcome::Success)
}

fn print(
    out: &mut impl Write,
    record: &RecordRef,
    symbols: &Symbols,
    with_fields: bool,
) -> Result<()> {
    let Summary { from, name, text } = summary(record, symbols)?;
    let conn = record.conn.map(|conn| conn.to_string()).unwrap_or_default();
    let from = from.map_or("", |it| it.as_str());
    let line = format!(
        "{:>7}  {}  {conn:>4}  {from:<6}  {name:<28}  {text}",
        record.seq,
        clock(record.time_us)
    );
    writeln!(out, "{}", line.trim_end())?;
    if with_fields {
        for node in tree(record, &record.record()?, symbols).nodes {
            let name = format!("{}{}", "  ".repeat(node.depth), node.name);
            writeln!(
                out,
                "{INDENT}{}",
                format!("{name:<32} {:<10} {}", node.wire, node.value).trim_end()
            )?;
        }
    } else if record.kind == "finding"
        && let Body::Finding(finding) = record.record()?.body
    {
        finding
            .evidence
            .iter()
            .try_for_each(|line| writeln!(out, "{INDENT}- {}", printable(line)))?;
        let mut steps = finding.next_step.iter().flat_map(|step| step.lines());
        steps.try_for_each(|line| writeln!(out, "{INDENT}> {}", printable(line)))?;
    }
    Ok(())
}

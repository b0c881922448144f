use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Outcome, stdout, warn_if_torn};
use crate::analysis::describe::{count, size, sparkline};
use crate::analysis::stats::{Stats, Stream};
use crate::capture::Capture;
use crate::record::clock;

/// Sum up a capture: connections, traffic, packets, JS5 downloads and findings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  runetap stats session.jsonl --by-bytes")]
pub struct Args {
    /// A capture from `proxy`, `demo`, `import` or `export`
    capture: PathBuf,
    /// Order packets by their bytes, not by their count
    #[arg(long)]
    by_bytes: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let capture = Capture::open(&args.capture)?;
    let mut stats = Stats::default();
    let mut out = stdout();
    capture.scan(|record| Ok(stats.note(record).map(|_| ControlFlow::Continue(()))?))?;
    if args.json {
        let Stats {
            records,
            duration_us,
            connections,
            timeline,
            archives,
            findings,
            ..
        } = &stats;
        let all = json!({
            "records": records, "duration_us": duration_us, "connections": connections, "timeline": timeline,
            "packets": stats.packets(args.by_bytes), "archives": archives, "findings": findings,
        });
        writeln!(out, "{all}")?;
    } else {
        print(&mut out, &stats, args.by_bytes)?;
    }
    out.flush()?;
    warn_if_torn(&capture);
    Ok(Outcome::Success)
}

fn print(out: &mut impl Write, stats: &Stats, by_bytes: bool) -> Result<()> {
    writeln!(
        out,
        "{} over {}",
        count(stats.records, "record"),
        clock(stats.duration_us)
    )?;
    for (stream, name) in Stream::ALL {
        let (columns, each_us) = stats.timeline.columns(stream, 48);
        let Some(&peak) = columns.iter().max().filter(|&&peak| peak > 0) else {
            continue;
        };
        // A leading 0 makes the bars start from nothing.
        let heights: Vec<_> = [0]
            .into_iter()
            .chain(columns.iter().map(|&bytes| bytes as i64))
            .collect();
        let bars: String = sparkline(&heights).chars().skip(1).collect();
        writeln!(
            out,
            "{name:<6}  {bars}  peak {} in {:.1} s",
            size(peak),
            each_us as f64 / 1e6
        )?;
    }
    let tables = [
        ("Connections", stats.connection_table()),
        ("Packets", stats.packet_table(by_bytes)),
        ("JS5", stats.archive_table()),
        ("Findings", stats.finding_table()),
    ];
    for (title, table) in tables.iter().filter(|(_, table)| !table.is_empty()) {
        write!(out, "\n{title}\n{table}")?;
    }
    Ok(())
}

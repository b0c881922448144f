use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::note;
use crate::analysis::describe::count;
use crate::analysis::learn::{Doubt, Learned, learn};
use crate::capture::Capture;
use crate::client;
use crate::files::{self, Access, Existing};
use crate::protocol::Protocol;
use crate::wire::Side;
use crate::wire::text::printable;

/// Work out the sizes of unknown opcodes from captures, and write them as a revision file
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  runetap protocol learn monday.jsonl tuesday.jsonl --output mine.toml"
)]
pub struct Args {
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// The revision to add to [default: the one that decoded the captures]
    #[arg(long, value_name = "NAME|FILE")]
    protocol: Option<String>,
    /// Where to write the revision file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let captures = args
        .captures
        .iter()
        .map(Capture::open)
        .collect::<Result<Vec<_>>>()?;
    let learned = learn(
        &captures,
        args.protocol
            .as_deref()
            .map(client::load_protocol)
            .transpose()?,
    )?;
    captures.iter().for_each(super::warn_if_torn);
    let text = revision_file(&learned)?;
    match &args.output {
        Some(path) => files::write(
            path,
            Access::Anyone,
            Existing::from_flag(args.force),
            |file| Ok(file.write_all(text.as_bytes())?),
        )?,
        None => out.write_all(text.as_bytes())?,
    }
    let found = learned
        .sizes
        .keys()
        .filter(|&&(from, opcode)| learned.settled(from, opcode).is_some())
        .count();
    note(format_args!(
        "Learned {} that {} lacks.",
        count(found, "size"),
        printable(&learned.revision.name)
    ));
    if found < learned.sizes.len() {
        let unsettled = count(learned.sizes.len() - found, "opcode");
        note(format_args!(
            "  Left as comments: {unsettled}. More captures may settle them."
        ));
    }
    if captures
        .iter()
        .any(|capture| !capture.header().keep_unknown)
    {
        note(format_args!(
            "  To learn sizes of the client's packets too, record with --keep-unknown."
        ));
    }
    learned.open.values().for_each(|message| {
        note(format_args!(
            "  Too little to go on: {}",
            printable(message)
        ))
    });
    if let Some(path) = &args.output {
        note(format_args!(
            "Wrote {0}. Next: runetap import CAPTURE --output NEW --protocol {0}",
            path.display()
        ));
    }
    Ok(())
}

/// It extends a built-in revision. Any other is written out in full, since a capture does not say where its file is.
fn revision_file(
    Learned {
        revision,
        sizes,
        doubts,
        ..
    }: &Learned,
) -> Result<String> {
    let builtin = Protocol::builtin(&revision.name)
        .is_ok_and(|it| it.resolved_text() == revision.resolved_text());
    let mut text = if builtin {
        format!("extends = \"{}\"\n", revision.name)
    } else {
        revision.resolved_text().to_owned()
    };
    for side in [Side::Server, Side::Client] {
        let mut lines = String::new();
        for ((_, opcode), votes) in sizes.iter().filter(|((from, _), _)| *from == side) {
            let tally: Vec<_> = votes
                .0
                .iter()
                .map(|(size, &packets)| format!("{size} in {}", count(packets, "packet")))
                .collect();
            let tally = tally.join(", ");
            let Some((size, _)) = votes.agreed() else {
                lines += &format!("# {opcode}: the captures disagree: {tally}\n");
                continue;
            };
            let entry = format!("{opcode} = {{ size = {size}, inferred = true }}  # {tally}");
            lines += &match doubts.get(&(side, *opcode)) {
                None => format!("{entry}\n"),
                Some(Doubt::NoWitness) => {
                    format!("# {entry}, but too few known packets are next to it\n")
                }
                Some(Doubt::AlsoFits(other)) => {
                    format!("# {entry}, but size = {other} fits just as well\n")
                }
                Some(Doubt::Contradicted) => {
                    format!("# {entry}, but a packet of another size is borne out too\n")
                }
            };
        }
        let heading = format!("\n[{side}]\n");
        match text.find(&heading) {
            Some(at) => text.insert_str(at + heading.len(), &lines),
            None if lines.is_empty() => {}
            None => text += &(heading + &lines),
        }
    }
    Protocol::parse("learned", &text)?;
    Ok(text)
}

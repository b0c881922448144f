use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Outcome, note, stdout};
use crate::client::{self, Tables};
use crate::files::{self, Access, Existing};
use crate::protocol::{PacketDef, Protocol, Sets};
use crate::wire::Side;
use crate::wire::text::printable;

/// List, show, check and make revision files
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  runetap protocol list\n  runetap protocol from-client client.jar --output mine.toml"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the built-in revisions, and how many of their packets have sizes, names and layouts
    #[command(after_help = "Example:\n  runetap protocol list")]
    List {
        /// Print a Markdown table
        #[arg(long)]
        markdown: bool,
    },
    /// Print a revision with everything that it inherits
    #[command(after_help = "Example:\n  runetap protocol show osrs-240")]
    Show {
        /// A built-in name, a revision file, a client jar or a folder of classes
        #[arg(value_name = "NAME|FILE")]
        revision: String,
    },
    /// Find the mistakes in a revision file
    #[command(after_help = "Example:\n  runetap protocol check mine.toml")]
    Check {
        #[arg(value_name = "FILE")]
        revision: String,
    },
    /// Write a revision file from the packet sizes in a client, without running it
    #[command(after_help = "Examples:
  runetap protocol from-client client.jar --output mine.toml
  runetap protocol from-client build/classes --revision 752")]
    FromClient {
        /// A jar, or a folder of class files
        client: PathBuf,
        /// The revision number that the client sends [default: read from the client]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u32>,
        #[command(flatten)]
        drafting: Drafting,
    },
    /// Write a revision file from a checkout of blurite/rsprot
    #[command(
        after_help = "Example:\n  runetap protocol from-rsprot ../rsprot --revision 241 --output osrs-241.toml"
    )]
    FromRsprot {
        #[arg(value_name = "DIR")]
        checkout: PathBuf,
        /// Which revision to read [default: the newest]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u32>,
        #[command(flatten)]
        drafting: Drafting,
    },
    Learn(super::learn::Args),
}

#[derive(clap::Args)]
struct Drafting {
    /// The built-in revision to start from [default: the one that fits best]
    #[arg(long, value_name = "NAME")]
    extends: Option<String>,
    /// Where to write the revision file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut out = stdout();
    match args.command {
        Command::Learn(args) => super::learn::run(args, &mut out)?,
        Command::List { markdown } => list(markdown, &mut out)?,
        Command::Show { revision } => {
            out.write_all(client::load_protocol(&revision)?.resolved_text().as_bytes())?
        }
        Command::Check { revision } => check(&*client::load_protocol(&revision)?, &mut out)?,
        Command::FromClient {
            client,
            revision,
            drafting,
        } => {
            let tables = client::size_tables(&client)?;
            drafting.write(
                &Tables {
                    revision: revision.or(tables.revision),
                    ..tables
                },
                &mut out,
            )?;
        }
        Command::FromRsprot {
            checkout,
            revision,
            drafting,
        } => {
            drafting.write(&client::from_rsprot(&checkout, revision)?, &mut out)?;
        }
    }
    out.flush()?;
    Ok(Outcome::Success)
}

/// How many of one side's packets have a size, a name and a layout.
fn coverage(protocol: &Protocol, side: Side) -> [usize; 3] {
    let count = |has: fn(&PacketDef) -> bool| {
        protocol.tables[side]
            .iter()
            .filter(|packet| has(packet))
            .count()
    };
    [
        count(|_| true),
        count(|packet| packet.name.is_some()),
        count(|packet| packet.layout.is_some() || packet.decoder.is_some()),
    ]
}

fn list(markdown: bool, out: &mut impl Write) -> Result<()> {
    let heading = [
        "Revision",
        "Server sizes",
        "names",
        "layouts",
        "Client sizes",
        "names",
        "layouts",
        "Note",
    ];
    let mut row = |cells: &[&str]| {
        if markdown {
            return writeln!(out, "| {} |", cells.join(" | "));
        }
        let counts = cells.iter().zip(heading).take(7).skip(1);
        let counts: String = counts
            .map(|(cell, title)| format!("{cell:>0$}", title.len() + 2))
            .collect();
        writeln!(
            out,
            "{}",
            format!("{:8}{counts}  {}", cells[0], cells[7]).trim_end()
        )
    };
    row(&heading)?;
    if markdown {
        row(&["---", "--:", "--:", "--:", "--:", "--:", "--:", "---"])?;
    }
    for name in Protocol::builtin_names() {
        let protocol = Protocol::builtin(name)?;
        let counts = [Side::Server, Side::Client]
            .map(|side| coverage(&protocol, side).map(|count| count.to_string()));
        let counts = counts.as_flattened().iter().map(String::as_str);
        row(&[name]
            .into_iter()
            .chain(counts)
            .chain([&*protocol.note])
            .collect::<Vec<_>>())?;
    }
    Ok(())
}

/// A file that loads has no mistakes, so what is left to say is what it covers.
fn check(protocol: &Protocol, out: &mut impl Write) -> Result<()> {
    writeln!(
        out,
        "{} is a valid revision file, for revision {}.",
        printable(&protocol.name),
        protocol.revision
    )?;
    for side in [Side::Server, Side::Client] {
        let [sizes, names, layouts] = coverage(protocol, side);
        writeln!(
            out,
            "  {side}: {sizes} sizes, {names} names, {layouts} layouts"
        )?;
    }
    let sets_one = |packet: &&PacketDef| packet.sets.is_some_and(|sets| sets != Sets::Reset);
    for packet in protocol.tables[Side::Server]
        .iter()
        .filter(sets_one)
        .filter(|packet| packet.layout.is_none())
    {
        writeln!(
            out,
            "warning: {packet} sets a variable but has no `fields`, so its changes are not seen"
        )?;
    }
    Ok(())
}

impl Drafting {
    fn write(&self, tables: &Tables, out: &mut impl Write) -> Result<()> {
        let name = self
            .output
            .as_deref()
            .and_then(Path::file_stem)
            .unwrap_or_default()
            .to_string_lossy();
        let draft = client::draft(&name, tables, self.extends.as_deref())?;
        match &self.output {
            Some(path) => {
                files::write(
                    path,
                    Access::Anyone,
                    Existing::from_flag(self.force),
                    |file| Ok(file.write_all(draft.text.as_bytes())?),
                )?;
            }
            None => out.write_all(draft.text.as_bytes())?,
        }
        let [server, client] = [Side::Server, Side::Client].map(|side| tables.side(side).len());
        note(format_args!(
            "Read {server} server and {client} client opcodes of revision {}.",
            draft.protocol.revision
        ));
        draft
            .notes
            .iter()
            .for_each(|line| note(format_args!("  {}", printable(line))));
        if let Some(path) = &self.output {
            note(format_args!(
                "Wrote {0}. Use it with `--protocol {0}`.",
                path.display()
            ));
        }
        Ok(())
    }
}

//! Reads an Old School revision from a checkout of blurite/rsprot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::tables::{Entry, Source, Table, Tables};
use crate::files::read_text;

/// The variable packets whose encoder is two plain writes.
const VARIABLE_ENCODERS: [(&str, &str); 2] = [
    ("VARP_SMALL", "VarpSmallEncoder.kt"),
    ("VARP_LARGE", "VarpLargeEncoder.kt"),
];

/// The opcodes, sizes and names of `revision`, or of the newest one.
pub fn from_rsprot(checkout: &Path, revision: Option<u32>) -> Result<Tables> {
    let revisions = revisions(checkout);
    let (Some(oldest), Some(newest)) = (revisions.iter().min(), revisions.iter().max()) else {
        bail!(
            "{} has no protocol/osrs-NNN folder; name the top of a checkout of blurite/rsprot",
            checkout.display()
        );
    };
    let revision = revision.unwrap_or(*newest);
    ensure!(
        revisions.contains(&revision),
        "{} has revisions {oldest} to {newest}, not {revision}",
        checkout.display()
    );

    let module = format!("protocol/osrs-{revision}/osrs-{revision}-desktop/src/main/kotlin");
    let game = checkout.join(module).join("net/rsprot/protocol/game");
    let mut server = read_table(game.join("outgoing/prot"), "GameServerProt")?;
    let client = read_table(game.join("incoming/prot"), "GameClientProt")?;
    for entry in server.values_mut() {
        let encoder = VARIABLE_ENCODERS
            .iter()
            .find(|(name, _)| entry.name.as_deref() == Some(name));
        let source = encoder
            .and_then(|(_, file)| read_text(&game.join("outgoing/codec/varp").join(file)).ok());
        entry.fields = source.and_then(|source| variable_layout(&source, entry.size));
    }
    Ok(Tables {
        source: Source::Rsprot,
        revision: Some(revision),
        server,
        client,
        notes: Vec::new(),
    })
}

fn revisions(checkout: &Path) -> Vec<u32> {
    let folders = checkout
        .join("protocol")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    folders
        .filter_map(|folder| {
            folder
                .file_name()
                .to_str()?
                .strip_prefix("osrs-")?
                .parse()
                .ok()
        })
        .collect()
}

fn without_comments(source: &str) -> String {
    let mut pieces = source.split("/*");
    let first = pieces.next().unwrap_or_default();
    let code: String = [first]
        .into_iter()
        .chain(pieces.filter_map(|piece| Some(piece.split_once("*/")?.1)))
        .collect();
    code.lines()
        .map(|line| line.split("//").next().unwrap_or_default())
        .collect::<Vec<_>>()
        .join("\n")
}

/// An enum of `NAME(Ids.NAME, size)`, beside an object of `const val NAME = opcode`.
fn read_table(folder: PathBuf, class: &str) -> Result<Table> {
    let constants = without_comments(&read_text(&folder.join(format!("{class}Id.kt")))?);
    let constants: BTreeMap<&str, &str> = (constants.lines())
        .filter_map(|line| line.split_once("const val ")?.1.split_once('='))
        .map(|(name, value)| (name.split(':').next().unwrap_or(name).trim(), value.trim()))
        .collect();
    let number = |text: &str| match text.rsplit('.').next()? {
        "VAR_BYTE" => Some(-1),
        "VAR_SHORT" => Some(-2),
        last => constants.get(last).unwrap_or(&last).parse::<i32>().ok(),
    };

    let path = folder.join(format!("{class}.kt"));
    let source = without_comments(&read_text(&path)?);
    ensure!(
        source.trim_end().ends_with('}'),
        "{} was cut short",
        path.display()
    );
    let mut table = Table::new();
    for (open, _) in source.match_indices('(') {
        let name = source[..open]
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        if name.is_empty()
            || !name
                .chars()
                .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
        {
            continue;
        }
        let mut arguments = source[open + 1..]
            .split([',', ')'])
            .map(|argument| number(argument.trim()));
        let (opcode, size) = (arguments.next().flatten())
            .zip(arguments.next().flatten())
            .with_context(|| {
                format!(
                    "cannot find the opcode and size of {name} in {}",
                    path.display()
                )
            })?;
        // A packet that travels only inside another has no opcode.
        let Ok(opcode) = u16::try_from(opcode) else {
            continue;
        };
        let earlier = table.insert(
            opcode,
            Entry {
                name: Some(name.into()),
                ..Entry::of_size(size)
            },
        );
        ensure!(
            earlier.is_none(),
            "{} gives opcode {opcode} to {name} and to another packet",
            path.display()
        );
    }
    ensure!(
        !table.is_empty(),
        "{} lists no packets in a form that is known",
        path.display()
    );
    Ok(table)
}

/// Turns `buffer.p2Alt2(message.id)` and `buffer.p1(message.value)` into a layout, if they fill the packet.
fn variable_layout(source: &str, size: i32) -> Option<String> {
    let mut fields = Vec::new();
    let mut bytes = 0;
    for call in without_comments(source).split(" buffer.").skip(1) {
        let (method, argument) = call.split_once(')')?.0.split_once("(message.")?;
        let (width, transform) = method.strip_prefix('p')?.split_at_checked(1)?;
        bytes += width.parse::<i32>().ok()?;
        fields.push(match (argument, transform) {
            ("id", "" | "Alt1" | "Alt2" | "Alt3") => format!("id:{method}"),
            ("value", "" | "Alt1" | "Alt2" | "Alt3") => format!("value:g{width}s{transform}"),
            _ => return None,
        });
    }
    (fields.len() == 2 && bytes == size).then(|| fields.join(" "))
}

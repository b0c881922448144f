//! The forms in which cleaned records are written, and the schema of a capture's lines.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::capture::Context;
use crate::files::{self, Access, Draft, Existing};
use crate::record::{Body, Header, MAX_LINE_BYTES, Record, VarKind};
use crate::wire::text::printable;

const MANIFEST: &str = "manifest.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// A capture, on which every command works
    #[default]
    Capture,
    /// One JSON document, with the records and the final variables
    Json,
    /// A row for each change of a variable
    Csv,
    /// A folder with a file for each packet's payload, and manifest.json
    Raw,
}

/// Takes the records, in order.
type Put<'a> = &'a mut dyn FnMut(&Record) -> Result<()>;

pub(super) fn write(
    shape: Shape,
    path: &Path,
    existing: Existing,
    header: &Header,
    records: impl FnOnce(Put) -> Result<()>,
) -> Result<()> {
    match shape {
        Shape::Capture => write_file(path, existing, |out| capture(out, header, records)),
        Shape::Json => write_file(path, existing, |out| document(out, header, records)),
        Shape::Csv => write_file(path, existing, |out| changes(out, records)),
        Shape::Raw => write_folder(path, existing, records),
    }
}

fn write_file(
    path: &Path,
    existing: Existing,
    fill: impl FnOnce(&mut BufWriter<&mut File>) -> Result<()>,
) -> Result<()> {
    files::write(path, Access::Owner, existing, |file| {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        fill(&mut out)?;
        Ok(out.flush()?)
    })
}

/// The payloads of an earlier export stay until all the new ones are written. Other files in the folder always stay.
fn write_folder(
    folder: &Path,
    existing: Existing,
    records: impl FnOnce(Put) -> Result<()>,
) -> Result<()> {
    ensure!(
        !folder.is_file(),
        "{} is a file, and raw payloads need a folder; choose another name",
        folder.display()
    );
    let entries = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .collect::<io::Result<Vec<_>>>()
    };
    let old = entries(folder)?;
    ensure!(
        old.is_empty() || existing != Existing::Refuse,
        "{} is not empty; choose another folder, or pass --force to replace its payloads",
        folder.display()
    );
    let manifest = folder.join(MANIFEST);
    files::check_output(&manifest, existing)?;
    let parent = if folder.is_dir() {
        folder
    } else {
        files::make_parent(folder)?
    };
    let (temporary, draft) =
        Draft::folder_in(parent).with_context(|| format!("cannot write {}", folder.display()))?;
    write_file(&temporary.path().join(MANIFEST), Existing::Refuse, |out| {
        payloads(out, temporary.path(), records)
    })?;
    draft.commit(|| {
        files::make_parent(&manifest)?;
        for entry in old
            .iter()
            .filter(|entry| entry.file_name().to_str().is_some_and(is_payload))
        {
            fs::remove_file(entry.path())
                .with_context(|| format!("cannot replace {}", entry.path().display()))?;
        }
        for entry in entries(temporary.path())? {
            fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(temporary.close()?)
    })
}

fn capture(
    out: &mut impl Write,
    header: &Header,
    records: impl FnOnce(Put) -> Result<()>,
) -> Result<()> {
    writeln!(out, "{}", json!(header))?;
    let mut line = Vec::new();
    records(&mut |record| {
        line.clear();
        record.write_line(&mut line);
        let limit = MAX_LINE_BYTES >> 20;
        ensure!(
            line.len() < MAX_LINE_BYTES,
            "record {} would take over {limit} MiB. Export a smaller part",
            record.seq
        );
        Ok(out.write_all(&line)?)
    })
}

fn document(
    out: &mut impl Write,
    header: &Header,
    records: impl FnOnce(Put) -> Result<()>,
) -> Result<()> {
    write!(out, "{{\"capture\":{},\n\"records\":[", json!(header))?;
    let mut context = Context::default();
    let mut comma = "";
    records(&mut |record| {
        context.apply_record(record);
        Ok(write!(
            out,
            "{}\n{}",
            std::mem::replace(&mut comma, ","),
            serde_json::to_string(record)?
        )?)
    })?;
    Ok(writeln!(
        out,
        "\n],\n\"variables\":{}}}",
        json!(context.values(None))
    )?)
}

fn changes(out: &mut impl Write, records: impl FnOnce(Put) -> Result<()>) -> Result<()> {
    // Without the byte order mark, Excel reads the file in the system's code page.
    out.write_all("\u{feff}".as_bytes())?;
    let mut table = csv::Writer::from_writer(out);
    table.write_record([
        "seq", "time_us", "conn", "packet", "var", "id", "name", "old", "new",
    ])?;
    records(&mut |record| {
        let Body::Packet(packet) = &record.body else {
            return Ok(());
        };
        for change in &packet.changes {
            let [old, new] = [&change.old, &change.new].map(|value| match value.as_str() {
                Some(text)
                    if change.var == VarKind::VarcString || text.parse::<i128>().is_err() =>
                {
                    cell(text)
                }
                Some(digits) => digits.to_owned(),
                None => value.as_i64().unwrap_or(0).to_string(),
            });
            let [packet, name] =
                [&packet.name, &change.name].map(|name| cell(name.as_deref().unwrap_or("")));
            table.serialize((
                record.seq,
                record.time_us,
                record.conn,
                packet,
                change.var,
                change.id,
                name,
                old,
                new,
            ))?;
        }
        Ok(())
    })?;
    Ok(table.flush()?)
}

/// Text that a spreadsheet would take for a formula gets an apostrophe, also where it would split cells at a `;`.
fn cell(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part
            .trim_start_matches([' ', '"', '\u{a0}'])
            .starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(text)
        .split(';')
        .map(guard)
        .collect::<Vec<_>>()
        .join(";")
}

fn payloads(
    manifest: &mut impl Write,
    folder: &Path,
    records: impl FnOnce(Put) -> Result<()>,
) -> Result<()> {
    let mut comma = "";
    write!(manifest, "[")?;
    records(&mut |record| {
        let Body::Packet(packet) = &record.body else {
            return Ok(());
        };
        let is_plain = |name: &String| {
            name.len() <= 100 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let name = packet
            .name
            .clone()
            .filter(is_plain)
            .unwrap_or_else(|| packet.opcode.to_string());
        let file = format!("{:06}-{}-{name}.bin", record.seq, packet.from);
        if let Some(payload) = &packet.payload {
            files::create(&folder.join(&file), Access::Owner, Existing::Refuse)?
                .write_all(payload)?;
        }
        let mut entry = json!(record);
        entry
            .as_object_mut()
            .map(|entry| entry.shift_remove("payload"));
        entry["file"] = json!(packet.payload.as_ref().map(|_| file));
        Ok(write!(
            manifest,
            "{}\n{entry}",
            std::mem::replace(&mut comma, ",")
        )?)
    })?;
    Ok(writeln!(manifest, "\n]")?)
}

fn is_payload(file_name: &str) -> bool {
    let (seq, rest) = file_name.split_once('-').unwrap_or_default();
    seq.parse::<u64>().is_ok()
        && (rest.starts_with("client-") || rest.starts_with("server-"))
        && rest.ends_with(".bin")
}

/// The JSON Schema that each line of a capture meets.
pub fn schema() -> Value {
    /// One line of a runetap capture: the header, which comes first, or a record.
    #[derive(JsonSchema)]
    #[schemars(untagged, title = "A line of a runetap capture")]
    #[expect(dead_code, reason = "only its schema is used")]
    enum Line {
        Header(Header),
        Record(Box<Record>),
    }
    let mut schema = schemars::schema_for!(Line).to_value();
    // The generator leaves out the tag of a struct, and takes the catch-all for a type called `other`.
    let header = &mut schema["$defs"]["capture"];
    header["properties"]["type"] = json!({ "const": "capture" });
    header["required"] = json!(["type", "format"]);
    if let Some(types) = schema["$defs"]["Record"]["oneOf"].as_array_mut() {
        types.retain(|it| it["properties"]["type"]["const"] != "other");
    }
    schema
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_can_be_a_formula() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            (" @x", "' @x"),
            ("a;-b", "a;'-b"),
            ("\t+1", "\\t+1"),
            ("a-b", "a-b"),
        ] {
            assert_eq!(super::cell(text), cell);
        }
    }
}

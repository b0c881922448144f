//! A user's own names for variables: a symbol file, or a list saved from a spreadsheet.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Definitions;
use crate::files;

/// A space stands for any run of spaces and tabs.
const SEPARATORS: &[u8] = b"\t;,|=: ";
/// How many rows decide the separator.
const SAMPLE_ROWS: usize = 200;
/// How many rows of titles may stand above the header.
const TITLE_ROWS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Varbit,
    Varp,
    Varc,
    /// Lists of variables often have items and NPCs too.
    Other,
}

impl Kind {
    fn named(word: &str) -> Option<Self> {
        Some(match letters(word).trim_end_matches('s') {
            "varbit" | "varplayerbit" | "varpbit" => Self::Varbit,
            "varp" | "varplayer" => Self::Varp,
            "varc" | "varclient" | "varcint" | "varclientint" => Self::Varc,
            "obj" | "item" | "npc" | "loc" | "object" | "seq" | "inv" | "varcstr" | "varclientstr" => Self::Other,
            _ => return None,
        })
    }

    /// The kind of variable in a title, such as `my-varps.csv` or `VarbitID`.
    fn mentioned(title: &str) -> Option<Self> {
        let title = letters(title);
        [("varbit", Self::Varbit), ("varplayerbit", Self::Varbit), ("varp", Self::Varp), ("varc", Self::Varc)]
            .into_iter()
            .find_map(|(word, kind)| title.contains(word).then_some(kind))
    }
}

struct Header {
    id: usize,
    name: usize,
    /// From a column title such as `varp id`.
    kind: Option<Kind>,
}

impl Header {
    fn of(cells: &[String]) -> Option<Self> {
        if cells.iter().any(|cell| parse_id(cell).is_some()) {
            return None;
        }
        let titles: Vec<_> = cells.iter().map(|cell| letters(cell)).collect();
        let find = |words: &[&str]| words.iter().find_map(|word| titles.iter().position(|title| title == word));
        let ending = |word| titles.iter().position(|title| title.ends_with(word));
        let name = find(&["name"]).or(ending("name")).or(find(&["symbol", "label", "description"]))?;
        // Beside a varbit's id, a varp is its base.
        let by_kind = titles.iter().enumerate().filter_map(|(at, title)| {
            Some((Kind::named(title.trim_end_matches("id")).filter(|&kind| kind != Kind::Other)?, at))
        });
        let by_kind = by_kind.min().map(|(_, at)| at);
        let id = find(&["id"]).or(by_kind).or(ending("id")).or(find(&["index", "number", "var", "variable"]))?;
        Some(Self { id, name, kind: Kind::mentioned(&titles[id]).or(Kind::mentioned(&titles[name])) })
    }
}

impl Definitions {
    /// Reads an id and a name from each line. The kind of variable comes from a column, the header or the file's
    /// name, and is otherwise varbit.
    pub fn from_names_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let kind = Kind::mentioned(&path.file_name().unwrap_or_default().to_string_lossy());
        parse(&files::read_text(path)?, kind.unwrap_or(Kind::Varbit))
            .with_context(|| format!("cannot read names from {}", path.display()))
    }
}

fn parse(text: &str, mut list_kind: Kind) -> Result<Definitions> {
    ensure!(!text.contains('\0'), "it is not text; save it from a spreadsheet as CSV");
    let entries =
        |&separator: &u8| rows(text, separator).take(SAMPLE_ROWS).filter(|row| guess(&row.1).is_some()).count();
    let separator = SEPARATORS.iter().rev().copied().max_by_key(entries).unwrap_or(b' ');
    let titles = rows(text, separator).take(TITLE_ROWS).position(|(_, cells)| Header::of(&cells).is_some());

    let (mut header, mut found) = (None, Definitions::default());
    for (line, cells) in rows(text, separator).skip(titles.unwrap_or(0)) {
        if let Some(next) = Header::of(&cells) {
            list_kind = next.kind.unwrap_or(list_kind);
            header = Some(next);
            continue;
        }
        let columns = header.as_ref().map(|header| (header.id, header.name)).or_else(|| guess(&cells));
        let entry = columns.and_then(|(id, name)| Some((parse_id(cells.get(id)?)?, name)));
        let Some((id, name_column)) = entry else {
            match &cells.iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>()[..] {
                [heading] if !heading.starts_with(char::is_numeric) => {
                    list_kind = Kind::named(heading).unwrap_or(list_kind);
                }
                [first, rest @ ..] if parse_id(first).is_some() && rest.iter().all(|cell| parse_id(cell).is_some()) => {
                }
                // A header in words that we do not know.
                [first, ..] if found.is_empty() && header.is_none() && !first.starts_with(char::is_numeric) => {}
                _ => bail!("line {line} has no id and name: {:?}; correct it, or start it with #", cells.join(" ")),
            }
            continue;
        };
        // A symbol file gives a variable's type after its name, and `obj` or `npc` there is no kind.
        let kinds = cells.iter().enumerate().filter(|&(at, _)| at != name_column);
        let mut kinds = kinds.filter_map(|(at, cell)| Kind::named(cell).filter(|&kind| kind != Kind::Other || at == 0));
        let names = match kinds.next().unwrap_or(list_kind) {
            Kind::Varbit => &mut found.varbit_names,
            Kind::Varp => &mut found.varp_names,
            Kind::Varc => &mut found.varc_names,
            Kind::Other => continue,
        };
        names.extend(cells.get(name_column).filter(|name| !name.is_empty()).map(|name| (id, name.clone())));
    }
    ensure!(!found.is_empty(), "no line has an id and a name, such as `26,cook_progress`");
    let mut sorted = Definitions::default();
    sorted.merge(found);
    Ok(sorted)
}

/// The columns of the id and the name where no header gives them: the first number, and the text nearest after it.
fn guess(cells: &[String]) -> Option<(usize, usize)> {
    let id = cells.iter().position(|cell| parse_id(cell).is_some())?;
    let is_kind = |cell: &str| Kind::named(cell).is_some_and(|kind| kind != Kind::Other);
    let is_name = |&at: &usize| cells[at].contains(char::is_alphabetic) && !is_kind(&cells[at]);
    Some((id, (id + 1..cells.len()).chain((0..id).rev()).find(is_name)?))
}

/// Each row that is neither blank nor a comment, with its line.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let rows: Box<dyn Iterator<Item = (u64, Vec<String>)>> = if separator == b' ' {
        Box::new((1..).zip(text.lines().map(split_at_spaces)))
    } else {
        let mut format = csv::ReaderBuilder::new();
        let reader = format.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
        Box::new(reader.into_records().flatten().map(|record| {
            let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned()).collect();
            // A record's position is before the blank lines above it.
            let blank = |from: u64| text.bytes().skip(from as usize).take_while(|&byte| byte == b'\n').count() as u64;
            (record.position().map_or(0, |start| start.line() + blank(start.byte())), cells)
        }))
    };
    rows.filter(|(_, cells)| {
        let first = cells.iter().find(|cell| !cell.is_empty());
        first.is_some_and(|first| !first.starts_with('#') && !first.starts_with("//"))
    })
}

/// A name may have spaces when it comes last.
fn split_at_spaces(line: &str) -> Vec<String> {
    let mut words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    if let Some((id, name)) = guess(&words).filter(|(id, name)| id < name) {
        let start = if Kind::named(&words[id + 1]).is_some() { name } else { id + 1 };
        let name = words.split_off(start).join(" ");
        words.push(name);
    }
    words
}

/// A whole number, also as a spreadsheet formats it: `1,234` or `1234.0`.
fn parse_id(cell: &str) -> Option<u32> {
    let cell = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| cell.strip_suffix(zeros)).unwrap_or(cell);
    match cell.split_once([',', '.', '\'', ' ', '\u{a0}', '\u{202f}']) {
        Some((thousands, rest)) if rest.len() == 3 => format!("{thousands}{rest}").parse().ok(),
        _ => cell.parse().ok(),
    }
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

//! Names in rows: symbol files, and what spreadsheets save.

use anyhow::{Result, bail, ensure};

use super::kind::letters;
use super::{Kind, NamesFile};
use crate::wire::text::without_key_material;

/// A space stands for any run of spaces and tabs.
const SEPARATORS: &[u8] = b"\t;,=: ";
/// How many rows decide the separator.
const SAMPLE_ROWS: usize = 200;
/// How many rows of titles may stand above the header.
const TITLE_ROWS: usize = 10;

/// Where a row has what.
#[derive(Clone, Copy)]
struct Columns {
    id: usize,
    name: usize,
    kind: Option<usize>,
}

impl Columns {
    fn of_header(cells: &[String]) -> Option<Self> {
        if cells.iter().any(|cell| parse_id(cell).is_some()) {
            return None;
        }
        let titles: Vec<_> = cells.iter().map(|cell| letters(cell)).collect();
        let find = |words: &[&str]| {
            words
                .iter()
                .find_map(|word| titles.iter().position(|title| title == word))
        };
        let ending = |word| titles.iter().position(|title| title.ends_with(word));
        let name =
            find(&["name"])
                .or(ending("name"))
                .or(find(&["symbol", "label", "description"]))?;
        // Beside a varbit's id, a varp is its base.
        let kinds = titles
            .iter()
            .zip(0..)
            .filter_map(|(title, at)| Some((Kind::named(title.trim_end_matches("id"))?, at)));
        let by_kind = kinds.min().map(|(_, at)| at);
        let id = find(&["id"])
            .or(by_kind)
            .or(ending("id"))
            .or(find(&["index", "number", "var", "variable"]))?;
        Some(Self {
            id,
            name,
            kind: find(&["kind"]),
        })
    }

    /// Where no header gives them: the first number, the text nearest after it, and a word before both.
    fn of_row(cells: &[String]) -> Option<Self> {
        let id = cells.iter().position(|cell| parse_id(cell).is_some())?;
        let is_name = |&at: &usize| {
            cells[at].contains(char::is_alphabetic) && variable_kind(&cells[at]).is_none()
        };
        let name = (id + 1..cells.len()).chain((0..id).rev()).find(is_name)?;
        let has_word_before = id == 1 && name > id && cells[0].contains(char::is_alphabetic);
        Some(Self {
            id,
            name,
            kind: has_word_before.then_some(0),
        })
    }

    /// A symbol file gives a variable's type after its name, and `obj` or `npc` there is no kind.
    fn kind_in(self, cells: &[String]) -> Option<Kind> {
        let mut others = cells.iter().enumerate().filter(|&(at, _)| at != self.name);
        let stated = self
            .kind
            .and_then(|at| cells.get(at))
            .filter(|word| !word.is_empty());
        let first = if self.name == 0 {
            None
        } else {
            Kind::named(&cells[0])
        };
        match stated {
            Some(word) => Kind::named(word).or_else(|| Some(Kind::Other(word.clone()))),
            None => first.or_else(|| others.find_map(|(_, cell)| variable_kind(cell))),
        }
    }
}

fn variable_kind(cell: &str) -> Option<Kind> {
    Kind::named(cell).filter(Kind::is_variable)
}

/// `list_kind` holds for the rows that do not say, until a header or a heading names another.
pub fn read(text: &str, mut list_kind: Kind, found: &mut NamesFile) -> Result<()> {
    ensure!(
        !text.contains('\0'),
        "it is not text; save it from a spreadsheet as CSV"
    );
    let entries = |&separator: &u8| {
        rows(text, separator)
            .take(SAMPLE_ROWS)
            .filter(|(_, cells)| Columns::of_row(cells).is_some())
            .count()
    };
    let separator = SEPARATORS
        .iter()
        .rev()
        .copied()
        .max_by_key(entries)
        .unwrap_or(b' ');
    let titles = rows(text, separator)
        .take(TITLE_ROWS)
        .position(|(_, cells)| Columns::of_header(&cells).is_some());

    let mut header = None;
    let mut has_entries = false;
    for (line, cells) in rows(text, separator).skip(titles.unwrap_or(0)) {
        if let Some(columns) = Columns::of_header(&cells) {
            list_kind = Kind::mentioned(&cells[columns.id])
                .or(Kind::mentioned(&cells[columns.name]))
                .unwrap_or(list_kind);
            header = Some(columns);
            continue;
        }
        let lacks_names = !has_entries
            && header.is_none()
            && cells.iter().map(|it| letters(it)).eq(["kind", "id"]);
        ensure!(!lacks_names, "it has no column of names");
        let columns = header.or_else(|| Columns::of_row(&cells));
        if let Some((columns, id)) =
            columns.and_then(|columns| Some((columns, parse_id(cells.get(columns.id)?)?)))
        {
            let name = cells.get(columns.name).map_or("", String::as_str);
            found.add(
                columns.kind_in(&cells).as_ref().unwrap_or(&list_kind),
                id,
                name,
            );
            has_entries = true;
            continue;
        }
        match &cells
            .iter()
            .filter(|cell| !cell.is_empty())
            .collect::<Vec<_>>()[..]
        {
            [heading] if !heading.starts_with(char::is_numeric) => {
                list_kind = kind_of_heading(heading).unwrap_or(list_kind)
            }
            // Ids with no name.
            cells if cells.iter().all(|cell| parse_id(cell).is_some()) => {}
            // A header in words that we do not know.
            [first, ..]
                if !has_entries && header.is_none() && !first.starts_with(char::is_numeric) => {}
            // The names of components, as `548:3`, in a file of interfaces.
            [first, ..]
                if !list_kind.is_variable()
                    && first.split(':').all(|part| parse_id(part).is_some()) =>
            {
                found.add(&Kind::Other("component".into()), 0, "");
            }
            _ => {
                let row = without_key_material(&cells.join(" "));
                bail!("line {line} has no id and name: {row:?}; correct it, or start it with #");
            }
        }
    }
    Ok(())
}

/// From `varps`, `[varps]` or `[gamevals.queue]`.
fn kind_of_heading(heading: &str) -> Option<Kind> {
    match heading.trim_matches(['[', ']']).split_once('.') {
        Some((outer, word)) if outer.eq_ignore_ascii_case("gamevals") => {
            Kind::named(word).or(Some(Kind::Other(word.into())))
        }
        _ => Kind::named(heading),
    }
}

/// Each row that is neither blank nor a comment, with its line.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let rows: Box<dyn Iterator<Item = (u64, Vec<String>)>> = if separator == b' ' {
        Box::new((1..).zip(text.lines().map(split_at_spaces)))
    } else {
        let mut format = csv::ReaderBuilder::new();
        let reader = format
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(text.as_bytes());
        Box::new(reader.into_records().flatten().map(|record| {
            let cells = record
                .iter()
                .map(|cell| cell.trim().trim_matches('"').to_owned())
                .collect();
            // A record's position is before the blank lines above it.
            let blank = |from: u64| {
                text.bytes()
                    .skip(from as usize)
                    .take_while(|&byte| byte == b'\n')
                    .count() as u64
            };
            (
                record
                    .position()
                    .map_or(0, |start| start.line() + blank(start.byte())),
                cells,
            )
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
    if let Some(Columns { id, name, .. }) =
        Columns::of_row(&words).filter(|columns| columns.id < columns.name)
    {
        let start = if variable_kind(&words[id + 1]).is_some() {
            name
        } else {
            id + 1
        };
        let name = words.split_off(start).join(" ");
        words.push(name.trim_start_matches("- ").to_owned());
    }
    words
}

/// A whole number, also as a spreadsheet formats it: `1,234` or `1234.0`.
fn parse_id(cell: &str) -> Option<u32> {
    let cell = [".0", ".00", ",0", ",00"]
        .iter()
        .find_map(|zeros| cell.strip_suffix(zeros))
        .unwrap_or(cell);
    match cell.split_once([',', '.', ' ', '\u{a0}', '\u{202f}']) {
        Some((thousands, rest)) if rest.len() == 3 => format!("{thousands}{rest}").parse().ok(),
        _ => cell.parse().ok(),
    }
}

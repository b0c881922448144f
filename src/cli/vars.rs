use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use super::reading::{self, warn_of_cache};
use super::{Outcome, note, stdout, warn_if_torn};
use crate::analysis::describe::{self, Ruler, Table, count};
use crate::analysis::history::{Reading, Var};
use crate::analysis::hunt::{self, Round};
use crate::analysis::indexed::IndexedCapture;
use crate::analysis::symbols::{NO_VARBITS, Symbols};
use crate::capture::{Capture, Context, Marks};
use crate::record::{Values, VarKind, clock};

/// Print variables: their values, what changed between two moments, or one's history
#[derive(clap::Args)]
#[command(
    after_help = "A PLACE is a seq number, a mark's name or note, `start` or `end`.

Examples:
  runetap vars session.jsonl --at 1200
  runetap vars session.jsonl --between a b --idle b c
  runetap vars session.jsonl --history varbit.708 --cache server/cache
  runetap vars session.jsonl --find 'potato' --cache server/cache"
)]
pub struct Args {
    #[command(flatten)]
    reading: reading::Reading,
    /// The values just after this record [default: end]
    #[arg(long, value_name = "PLACE", conflicts_with = "between")]
    at: Option<String>,
    /// What changed after A and up to B, the likeliest first. Give it again to narrow the list
    #[arg(long, num_args = 2, value_names = ["A", "B"], group = "question")]
    between: Vec<String>,
    /// A stretch in which you did nothing, to mute what changed in it
    #[arg(long, num_args = 2, value_names = ["A", "B"], requires = "between")]
    idle: Vec<String>,
    /// List the muted variables too
    #[arg(long, requires = "between")]
    all: bool,
    /// One variable up close: its bits, what it controls and each change. A name, or as in varbit.708
    #[arg(long, value_name = "VARIABLE", group = "question")]
    history: Option<String>,
    /// The variables that transform a loc, NPC or hitmark with this name or id
    #[arg(long, value_name = "THING", group = "question", requires = "cache")]
    find: Option<String>,
    /// Whose variables, by user name or number [default: the last who logged in]
    #[arg(long, value_name = "NAME")]
    player: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What is printed without and with `--json`.
struct Answer {
    text: String,
    json: Value,
}

pub fn run(args: Args) -> Result<Outcome> {
    let capture = Capture::open(&args.reading.capture)?;
    let symbols = args.reading.symbols()?;
    let at = args
        .at
        .as_ref()
        .map_or(Ok(u64::MAX), |place| Marks::of(&capture)?.resolve(place))?;
    let (answer, symbols) = if args.history.is_some() || !args.between.is_empty() {
        let indexed = IndexedCapture::read(capture.path(), symbols)?;
        let player = player(&indexed.symbols.context, &args)?;
        warn_if_torn(indexed.index.capture());
        match &args.history {
            Some(var) => (
                history(&indexed, player, indexed.symbols.var(var)?, at),
                indexed.symbols,
            ),
            None => (between(&indexed, player, &args)?, indexed.symbols),
        }
    } else {
        let context = capture.context_at(at)?;
        let symbols = symbols.read_ahead(&capture)?;
        let player = player(&context, &args)?
            .or(context.last_player())
            .and_then(|id| context.players().get(&id));
        let mut variables = player
            .map(|player| player.variables.clone())
            .unwrap_or_default();
        variables.apply_definitions(&symbols.varbits);
        warn_if_torn(&capture);
        match &args.find {
            Some(thing) => (
                find(
                    thing,
                    |var| variables.get(&symbols.varbits, var.kind, var.id),
                    &symbols,
                )?,
                symbols,
            ),
            None => (
                values(variables.values(&symbols.varbits), &symbols),
                symbols,
            ),
        }
    };
    let mut out = stdout();
    if args.json {
        writeln!(out, "{}", answer.json)?
    } else {
        write!(out, "{}", answer.text)?
    }
    out.flush()?;
    if symbols.varbits.is_empty() {
        note(format_args!("note: {NO_VARBITS}"));
    }
    warn_of_cache(&symbols);
    Ok(Outcome::Success)
}

fn player(context: &Context, args: &Args) -> Result<Option<u32>> {
    let Some(wanted) = args.player.as_deref().map(str::trim) else {
        return Ok(None);
    };
    let players = || context.players().iter().rev();
    let named = players().find(|(_, player)| player.username.eq_ignore_ascii_case(wanted));
    match named.or_else(|| players().find(|(id, _)| id.to_string() == wanted)) {
        Some((&id, _)) => Ok(Some(id)),
        None if context.players().is_empty() => {
            bail!("nobody has logged in by then, so leave out --player")
        }
        None => {
            let all: Vec<_> = players()
                .rev()
                .map(|(id, player)| format!("{id} {}", player.username))
                .collect();
            bail!(
                "no player is called `{wanted}`. The players are {}",
                all.join(", ")
            )
        }
    }
}

fn values(values: Values, symbols: &Symbols) -> Answer {
    let numbers = |all: BTreeMap<u32, i64>| {
        all.into_iter()
            .map(|(id, value)| (id, Reading::Number(value)))
            .collect()
    };
    let kinds: [(_, Vec<_>); 4] = [
        (VarKind::Varp, numbers(values.varps)),
        (VarKind::Varbit, numbers(values.varbits)),
        (VarKind::Varc, numbers(values.varcs)),
        (
            VarKind::VarcString,
            values
                .varc_strings
                .into_iter()
                .map(|(id, text)| (id, Reading::Text(text)))
                .collect(),
        ),
    ];
    let mut table = Table::new(&["variable", "name", ">value", "lies in", "controls"]);
    let mut json = json!({});
    for (kind, all) in kinds {
        json[format!("{}s", kind.as_str())] = all
            .iter()
            .map(|(id, value)| (id.to_string(), value.to_json()))
            .collect();
        for (var, value) in all.into_iter().map(|(id, value)| (Var { kind, id }, value)) {
            let mut controls = describe::controls(var, value.number(), symbols);
            if controls.len() > 1 {
                controls = vec![
                    controls.swap_remove(0),
                    format!("and {} more", controls.len()),
                ];
            }
            let bits = describe::bits_of(var, symbols).unwrap_or_default();
            table.push(&[
                &var,
                &symbols.name(var).unwrap_or(""),
                &value,
                &bits,
                &controls.join(", "),
            ]);
        }
    }
    Answer {
        text: if table.is_empty() {
            "No variable is set.\n".into()
        } else {
            table.to_string()
        },
        json,
    }
}

fn between(indexed: &IndexedCapture, player: Option<u32>, args: &Args) -> Result<Answer> {
    let marks = Marks::of(indexed.index.capture())?;
    let symbols = &indexed.symbols;
    let round = |(pair, acted): (&[String], bool)| {
        let [a, b] = [marks.resolve(&pair[0])?, marks.resolve(&pair[1])?]
            .map(|seq| indexed.index.rows_through(seq));
        Ok(Round {
            rows: a.min(b)..a.max(b),
            acted,
        })
    };
    let pairs = args
        .between
        .chunks(2)
        .map(|pair| (pair, true))
        .chain(args.idle.chunks(2).map(|pair| (pair, false)));
    let candidates = hunt::hunt(
        indexed,
        player,
        &pairs.map(round).collect::<Result<Vec<_>>>()?,
    );

    let mut table = Table::new(&[
        "variable", "name", ">before", ">after", ">times", ">seq", "why", "effect",
    ]);
    let mut likely = Vec::new();
    let mut muted = Vec::new();
    for candidate in &candidates {
        let var = candidate.var;
        let seq = indexed.seq(candidate.last).unwrap_or(0);
        let (old, new) = candidate
            .values(indexed)
            .context("the capture changed while it was read")?;
        let name = symbols.name(var);
        let reason = candidate.reason();
        if args.all || candidate.muted.is_none() {
            let effect =
                describe::effect(var, old.number(), new.number(), symbols).unwrap_or_default();
            table.push(&[
                &var,
                &name.unwrap_or(""),
                &old,
                &new,
                &candidate.inside,
                &seq,
                &reason,
                &effect,
            ]);
        }
        if candidate.muted.is_some() { &mut muted } else { &mut likely }.push(json!({
            "var": var.kind, "id": var.id, "name": name, "old": old.to_json(), "new": new.to_json(), "seq": seq,
            "changes": candidate.inside, "changes_elsewhere": candidate.outside, "why": reason,
        }));
    }
    let mut text = if table.is_empty() {
        format!("{}\n", hunt::NOTHING_FOUND)
    } else {
        table.to_string()
    };
    if !args.all && !muted.is_empty() {
        text += &format!(
            "Muted: {}. --all lists them.\n",
            count(muted.len(), "variable")
        );
    }
    Ok(Answer {
        text,
        json: json!({ "candidates": likely, "muted": muted }),
    })
}

fn history(indexed: &IndexedCapture, player: Option<u32>, var: Var, at: u64) -> Answer {
    let end = indexed.index.rows_through(at);
    let symbols = &indexed.symbols;
    let rows = indexed
        .history(player)
        .trail(var)
        .iter()
        .take_while(|&&row| row < end);
    let mut table = Table::new(&[">seq", "time", ">old", ">new", "effect"]);
    let mut changes = Vec::new();
    for entry in rows.filter_map(|&row| indexed.entry(var, row)) {
        let effect = describe::effect(var, entry.old.number(), entry.new.number(), symbols)
            .unwrap_or_default();
        table.push(&[
            &entry.seq,
            &clock(entry.time_us),
            &entry.old,
            &entry.new,
            &effect,
        ]);
        let old = entry.old.to_json();
        let new = entry.new.to_json();
        changes.push(json!({ "seq": entry.seq, "time_us": entry.time_us, "old": old, "new": new }));
    }
    let value = indexed.value(player, var, end);
    let controls = describe::controls(var, value.number(), symbols);
    let mut text = format!("{} = {value}\n", describe::label(var, symbols));
    text.extend(controls.iter().map(|line| format!("  {line}\n")));
    if let Some(ruler) = Ruler::of(indexed, player, var, end) {
        text.push('\n');
        let lines = ruler
            .head
            .iter()
            .chain(&ruler.varbits)
            .map(|line| format!("{}  {}", line.bits, line.caption));
        text.extend(lines.map(|line| format!("{}\n", line.trim_end())));
    }
    text += &if table.is_empty() {
        "\nIt never changed.\n".into()
    } else {
        format!("\n{table}")
    };
    let name = symbols.name(var);
    let value = value.to_json();
    let json = json!({ "var": var.kind, "id": var.id, "name": name, "value": value, "controls": controls, "changes": changes });
    Answer { text, json }
}

fn find(thing: &str, value_of: impl Fn(Var) -> i64, symbols: &Symbols) -> Result<Answer> {
    let catalog = symbols.catalog.as_deref().context("--find needs --cache")?;
    let mut table = Table::new(&["variable", "name", ">value", "controls"]);
    let mut found = Vec::new();
    for multi in catalog.search(None, thing) {
        let Some(var) = multi.variable().map(Var::from) else {
            continue;
        };
        let name = symbols.name(var);
        let value = value_of(var);
        table.push(&[
            &var,
            &name.unwrap_or(""),
            &value,
            &describe::multi(multi, value, "shows", catalog),
        ]);
        found.push(json!({
            "var": var.kind, "id": var.id, "name": name, "value": Reading::Number(value).to_json(),
            "kind": multi.kind.to_string().to_lowercase(), "multi": multi.id, "shows": multi.pick(value),
        }));
    }
    let nothing = || {
        format!(
            "No variable transforms a loc, NPC or hitmark like {}.\n",
            describe::quoted(thing)
        )
    };
    Ok(Answer {
        text: if table.is_empty() {
            nothing()
        } else {
            table.to_string()
        },
        json: found.into(),
    })
}

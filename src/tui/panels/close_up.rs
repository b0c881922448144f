//! One variable up close: what it controls, and its bits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::analysis::describe::{self, Ruler, RulerLine, count};
use crate::analysis::glossary::NO_VARBITS;
use crate::analysis::history::Var;
use crate::capture::Row;
use crate::record::VarKind;
use crate::tui::bars;
use crate::tui::look::{self, FAINT, PLAIN};
use crate::tui::model::Model;

pub fn draw(model: &Model, var: Var, end: Row, area: Rect, buffer: &mut Buffer) {
    let digest = &model.digest;
    let glossary = &model.digest.glossary;
    let value = digest.value(model.player, var, end);
    let title = format!("{} = {value}", describe::label(var, glossary));
    let inner = look::frame(
        &title,
        &describe::bits_of(var, glossary).unwrap_or_default(),
        false,
        area,
        buffer,
    );
    let height = usize::from(inner.height);

    let mut controls = describe::controls(var, value.number(), glossary);
    let most = (height / 4).max(1);
    if controls.len() > most {
        let more = controls.split_off(most).len();
        controls[most - 1] += &format!(", and {more} more");
    }
    let mut lines: Vec<_> = controls
        .into_iter()
        .map(|text| Line::styled(format!(" {text}"), look::ACCENT))
        .collect();
    let prose = |text: &str| {
        bars::wrap(text, inner.width)
            .into_iter()
            .map(|line| Line::styled(line, FAINT))
    };
    match Ruler::of(digest, model.player, var, end) {
        Some(Ruler { head, varbits }) => {
            lines.extend(head.iter().map(|line| ruled(line, var)));
            let room = height.saturating_sub(lines.len());
            let shown = if varbits.len() > room {
                room.saturating_sub(1)
            } else {
                varbits.len()
            };
            let own = varbits.iter().position(|line| line.varbit == Some(var));
            let middle = own
                .or_else(|| varbits.iter().position(|line| line.changed))
                .unwrap_or(0);
            let first = middle.saturating_sub(shown / 2).min(varbits.len() - shown);
            lines.extend(
                varbits[first..first + shown]
                    .iter()
                    .map(|line| ruled(line, var)),
            );
            if shown < varbits.len() {
                lines.extend(prose(&format!(
                    "and {} in this varp",
                    count(varbits.len() - shown, "more varbit")
                )));
            }
        }
        None if var.kind == VarKind::Varbit => {
            lines.extend(prose("Its varp and bits are not known."))
        }
        None => lines.extend(prose(
            "A varc belongs to the client, whose scripts may change it unseen.",
        )),
    }
    if glossary.varbits.is_empty() {
        lines.push(Line::default());
        lines.extend(prose(NO_VARBITS));
    }
    look::put_all(lines, inner, buffer);
}

fn ruled(line: &RulerLine, chosen: Var) -> Line<'static> {
    let style = match line {
        RulerLine {
            varbit: Some(var), ..
        } if *var == chosen => look::ACCENT,
        RulerLine { changed: true, .. } => look::CHANGED,
        RulerLine { caption, .. } if caption.is_empty() => FAINT,
        _ => PLAIN,
    };
    let bit_style = |bit| match bit {
        '·' => FAINT,
        '0' if line.caption.contains('=') => FAINT,
        '?' => look::WARNING,
        _ => style,
    };
    let bits = line
        .bits
        .chars()
        .map(|bit| Span::styled(bit.to_string(), bit_style(bit)));
    [Span::raw(" ")]
        .into_iter()
        .chain(bits)
        .chain([Span::styled(format!("  {}", line.caption), style)])
        .collect()
}

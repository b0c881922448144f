//! One variable up close: what it controls, and its bits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::analysis::describe::{self, Ruler, RulerLine, count};
use crate::analysis::history::Var;
use crate::analysis::symbols::NO_VARBITS;
use crate::capture::Row;
use crate::record::VarKind;
use crate::tui::bars;
use crate::tui::model::Model;
use crate::tui::theme::{self, FAINT, PLAIN};

pub fn draw(model: &Model, var: Var, end: Row, area: Rect, buffer: &mut Buffer) {
    let indexed = &model.indexed;
    let symbols = &model.indexed.symbols;
    let value = indexed.value(model.player, var, end);
    let title = format!("{} = {value}", describe::label(var, symbols));
    let inner = theme::frame(
        &title,
        &describe::bits_of(var, symbols).unwrap_or_default(),
        false,
        area,
        buffer,
    );
    let height = usize::from(inner.height);

    let mut controls = describe::controls(var, value.number(), symbols);
    let most = (height / 4).max(1);
    if controls.len() > most {
        let more = controls.split_off(most).len();
        controls[most - 1] += &format!(", and {more} more");
    }
    let mut lines: Vec<_> = controls
        .into_iter()
        .map(|text| Line::styled(format!(" {text}"), theme::ACCENT))
        .collect();
    let prose = |text: &str| {
        bars::wrap(text, inner.width)
            .into_iter()
            .map(|line| Line::styled(line, FAINT))
    };
    match Ruler::of(indexed, model.player, var, end) {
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
    if symbols.varbits.is_empty() {
        lines.push(Line::default());
        lines.extend(prose(NO_VARBITS));
    }
    theme::put_all(lines, inner, buffer);
}

fn ruled(line: &RulerLine, chosen: Var) -> Line<'static> {
    let style = match line {
        RulerLine {
            varbit: Some(var), ..
        } if *var == chosen => theme::ACCENT,
        RulerLine { changed: true, .. } => theme::CHANGED,
        RulerLine { caption, .. } if caption.is_empty() => FAINT,
        _ => PLAIN,
    };
    let bit_style = |bit| match bit {
        '·' => FAINT,
        '0' if line.caption.contains('=') => FAINT,
        '?' => theme::WARNING,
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

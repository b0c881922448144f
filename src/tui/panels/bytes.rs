//! The selected record's bytes, with those of the selected field lit.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::analysis::describe::{Node, Tree, count};
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::theme::{self, FAINT, PLAIN};

const OFFSET_WIDTH: u16 = 4;
const LIT: Style = theme::ACCENT.reversed();
const UNCOVERED: Style = theme::WARNING.underlined();

#[derive(Default)]
pub struct Bytes {
    /// The byte under the cursor.
    pub at: usize,
    pub lines: Cursor,
    per_line: usize,
    left: u16,
}

/// The columns that the panel takes with so many bytes on a line.
pub const fn width(per_line: u16) -> u16 {
    OFFSET_WIDTH + 4 * per_line + 3
}

impl Bytes {
    pub fn follow(&mut self, tree: &Tree, input: Input) {
        let per_line = self.per_line.max(1);
        let last = tree.bytes.len().saturating_sub(1);
        self.lines.at = self.at / per_line;
        let column = match input {
            Input::Click(at) => match usize::from(at.x.saturating_sub(self.left + OFFSET_WIDTH)) {
                x if x > 3 * per_line => x - 3 * per_line - 1,
                x => x.saturating_sub(1) / 3,
            },
            _ => self.at % per_line,
        };
        self.at = last.min(match input {
            Input::Left => self.at.saturating_sub(1),
            Input::Right => self.at + 1,
            _ if self.lines.follow(input, last / per_line + 1) => self.lines.at * per_line + column,
            _ => self.at,
        });
    }

    pub fn draw(
        &mut self,
        tree: &Tree,
        field: Option<&Node>,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let len = tree.bytes.len();
        let field = field.filter(|node| !node.odd && !node.bits.is_empty());
        let lit = field.map(Node::bytes).unwrap_or_default();
        let footnote = match field {
            Some(Node { bits, .. }) if bits.start % 8 + bits.end % 8 > 0 => {
                format!("bits {}-{}", bits.start, bits.end - 1)
            }
            _ if focused => format!("byte {}", self.at),
            _ if tree.covered < len => format!("{} not covered", len - tree.covered),
            _ if lit.len() > 1 => format!("bytes {}-{}", lit.start, lit.end - 1),
            _ => lit.clone().map(|at| format!("byte {at}")).collect(),
        };
        let inner = theme::frame(&count(len, "byte"), &footnote, focused, area, buffer);
        let per_line = [16, 8]
            .into_iter()
            .find(|&per_line| width(per_line) <= area.width)
            .unwrap_or(4)
            .into();
        (self.per_line, self.left, self.lines.at) = (per_line, inner.x, self.at / per_line);

        let style = |at| match at {
            _ if lit.contains(&at) => LIT,
            _ if at >= tree.covered => UNCOVERED,
            _ => PLAIN,
        };
        let gap_before = |at: usize, start: usize| match at {
            _ if focused && at == self.at && at < start + per_line => {
                Span::styled("[", theme::STRONG)
            }
            _ if focused && at == self.at + 1 && at > start => Span::styled("]", theme::STRONG),
            _ if at > start.max(lit.start) && at < lit.end.min(start + per_line) => {
                Span::styled(" ", LIT)
            }
            _ => Span::raw(" "),
        };
        let lines = self
            .lines
            .window(len.div_ceil(per_line), inner)
            .map(|line| {
                let start = line * per_line;
                let end = (line + 1) * per_line;
                let hex = |at| {
                    tree.bytes.get(at).map_or(Span::raw("  "), |byte| {
                        Span::styled(format!("{byte:02x}"), style(at))
                    })
                };
                let letter = |at: usize| match tree.bytes[at] {
                    byte @ b' '..=b'~' => Span::styled(char::from(byte).to_string(), style(at)),
                    _ => Span::styled("·", if lit.contains(&at) { LIT } else { FAINT }),
                };
                let mut line = Line::from(Span::styled(format!("{start:04x}"), FAINT));
                line.extend((start..end).flat_map(|at| [gap_before(at, start), hex(at)]));
                line.push_span(gap_before(end, start));
                line.extend((start..end.min(len)).map(letter));
                line
            });
        theme::put_all(lines, inner, buffer);
    }
}

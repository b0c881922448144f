//! The selected line of a list, and the part of the list that is in view.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::input::{Input, Motion};
use super::theme;

#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    /// Where the lines were last drawn.
    area: Rect,
}

impl Cursor {
    pub fn covers(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    /// For a list that is not on the screen just now.
    pub fn hide(&mut self) {
        self.area.width = 0;
    }

    /// Follows a motion or a click, and says whether the input was one.
    pub fn follow(&mut self, input: Input, len: usize) -> bool {
        let half_page = (self.area.height as isize / 2).max(1);
        let to = match input {
            Input::Click(at) if self.covers(at) => self.top + usize::from(at.y - self.area.y),
            Input::Move(motion) | Input::Wheel(_, motion) => match motion {
                Motion::Lines(lines) => self.at.saturating_add_signed(lines),
                Motion::HalfPages(halves) => self.at.saturating_add_signed(halves * half_page),
                Motion::First => 0,
                Motion::Last => len,
            },
            _ => return false,
        };
        self.at = to.min(len.saturating_sub(1));
        true
    }

    /// The lines in view. After a long jump the selected one stands in the middle.
    pub fn window(&mut self, len: usize, area: Rect) -> Range<usize> {
        let height = usize::from(area.height);
        (self.area, self.at) = (area, self.at.min(len.saturating_sub(1)));
        if self.at + height < self.top || self.at > self.top + 2 * height {
            self.top = self.at.saturating_sub(height / 2);
        }
        self.top = self
            .top
            .max((self.at + 1).saturating_sub(height))
            .min(self.at)
            .min(len.saturating_sub(height));
        self.top..len.min(self.top + height)
    }

    /// Asks only for the lines in view. The first column is left to the pointer.
    pub fn draw<'a>(
        &mut self,
        len: usize,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
        mut line: impl FnMut(usize) -> Line<'a>,
    ) {
        for (index, row) in self.window(len, area).zip(area.rows()) {
            theme::put(&line(index), theme::indented(row), buffer);
            if index == self.at {
                theme::put(&Line::raw("▸"), row, buffer);
                buffer.set_style(
                    row,
                    if focused {
                        theme::SELECTED
                    } else {
                        Style::new().bold()
                    },
                );
            }
        }
    }
}

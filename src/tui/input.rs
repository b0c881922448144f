//! Keys and the mouse, as what they ask for.

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Lines(isize),
    HalfPages(isize),
    First,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Move(Motion),
    Left,
    Right,
    Enter,
    Escape,
    /// To the next panel, or the one before.
    Tab(isize),
    Char(char),
    Click(Position),
    Wheel(Position, Motion),
}

impl Input {
    pub fn of(event: &Event) -> Option<Self> {
        if let Event::Mouse(mouse) = event {
            let at = Position::new(mouse.column, mouse.row);
            return match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Some(Self::Click(at)),
                MouseEventKind::ScrollDown => Some(Self::Wheel(at, Motion::Lines(3))),
                MouseEventKind::ScrollUp => Some(Self::Wheel(at, Motion::Lines(-3))),
                _ => None,
            };
        }
        let key = event.as_key_event().filter(|key| !key.is_release())?;
        // Windows reports AltGr, with which many keyboards type brackets, as Ctrl and Alt.
        let control = key.modifiers == KeyModifiers::CONTROL;
        Some(match (key.code, control) {
            (KeyCode::Down | KeyCode::Char('j'), _) => Self::Move(Motion::Lines(1)),
            (KeyCode::Up | KeyCode::Char('k'), _) => Self::Move(Motion::Lines(-1)),
            (KeyCode::Char('d'), true) => Self::Move(Motion::HalfPages(1)),
            (KeyCode::Char('u'), true) => Self::Move(Motion::HalfPages(-1)),
            (KeyCode::PageDown, _) | (KeyCode::Char('f'), true) => Self::Move(Motion::HalfPages(2)),
            (KeyCode::PageUp, _) | (KeyCode::Char('b'), true) => Self::Move(Motion::HalfPages(-2)),
            (KeyCode::Home | KeyCode::Char('g'), _) => Self::Move(Motion::First),
            (KeyCode::End | KeyCode::Char('G'), _) => Self::Move(Motion::Last),
            (KeyCode::Left | KeyCode::Char('h'), _) => Self::Left,
            (KeyCode::Right | KeyCode::Char('l'), _) => Self::Right,
            (KeyCode::Enter, _) => Self::Enter,
            (KeyCode::Esc, _) => Self::Escape,
            (KeyCode::Tab, _) => Self::Tab(1),
            (KeyCode::BackTab, _) => Self::Tab(-1),
            (KeyCode::Char(c), false) => Self::Char(c),
            _ => return None,
        })
    }

    /// Where the mouse is, if this comes from it.
    pub fn position(self) -> Option<Position> {
        if let Self::Click(at) | Self::Wheel(at, _) = self {
            Some(at)
        } else {
            None
        }
    }
}

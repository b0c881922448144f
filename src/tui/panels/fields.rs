//! The selected record's fields, as a tree that folds.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::analysis::describe::{Node, Tree};
use crate::protocol::layout::Nest;
use crate::tui::bars;
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::theme::{self, FAINT, PLAIN};

/// A list with more nodes than this starts folded.
const MAX_UNFOLDED: usize = 12;

#[derive(Default)]
pub struct Fields {
    pub cursor: Cursor,
    folded: Vec<bool>,
    /// The nodes that no fold hides.
    visible: Vec<usize>,
}

impl Fields {
    /// The cursor keeps its line, which in a packet of the same kind is the same field.
    pub fn show(&mut self, tree: &Tree) {
        let is_long = |(at, node): (usize, &Node)| {
            let below = tree.nodes[at + 1..]
                .iter()
                .take_while(|next| next.depth > node.depth);
            node.nest == Some(Nest::List) && below.take(MAX_UNFOLDED + 1).count() > MAX_UNFOLDED
        };
        self.folded = tree.nodes.iter().enumerate().map(is_long).collect();
        self.refold(tree);
    }

    fn refold(&mut self, tree: &Tree) {
        let mut hidden_below = usize::MAX;
        let is_visible = |&at: &usize| {
            let depth = tree.nodes[at].depth;
            if depth <= hidden_below {
                hidden_below = if self.folded[at] { depth } else { usize::MAX };
            }
            depth <= hidden_below
        };
        self.visible = (0..tree.nodes.len()).filter(is_visible).collect();
        self.cursor.at = self.cursor.at.min(self.visible.len().saturating_sub(1));
    }

    pub fn selected<'a>(&self, tree: &'a Tree) -> Option<&'a Node> {
        tree.nodes.get(*self.visible.get(self.cursor.at)?)
    }

    /// Selects the innermost node that covers a byte, and unfolds what hides it.
    pub fn select_byte(&mut self, tree: &Tree, byte: usize) {
        let covers = |node: &Node| node.bytes().contains(&byte);
        let single = tree
            .nodes
            .iter()
            .position(|node| node.nest.is_none() && covers(node));
        let Some(found) = single.or_else(|| tree.nodes.iter().rposition(covers)) else {
            return;
        };
        std::iter::successors(parent(tree, found), |&at| parent(tree, at))
            .for_each(|at| self.folded[at] = false);
        self.refold(tree);
        self.cursor.at = self.visible.partition_point(|&at| at < found);
    }

    pub fn follow(&mut self, tree: &Tree, input: Input) {
        let Some(&at) = self.visible.get(self.cursor.at) else {
            return;
        };
        let can_fold = tree.nodes[at].nest.is_some();
        match input {
            Input::Left if !can_fold || self.folded[at] => {
                self.cursor.at = self
                    .visible
                    .partition_point(|&other| other < parent(tree, at).unwrap_or(at));
            }
            Input::Left | Input::Right | Input::Enter if can_fold => {
                self.folded[at] = !self.folded[at] && input != Input::Right;
                self.refold(tree);
            }
            _ => _ = self.cursor.follow(input, self.visible.len()),
        }
    }

    pub fn draw(
        &mut self,
        tree: &Tree,
        title: &str,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let selected = self.selected(tree);
        let mut inner = theme::frame(
            title,
            &selected.map(place).unwrap_or_default(),
            focused,
            area,
            buffer,
        );
        if tree.nodes.is_empty() {
            return theme::prose(Line::styled("It has no fields.", FAINT), inner, buffer);
        }
        let width = usize::from(inner.width);
        let nodes = || self.visible.iter().map(|&at| &tree.nodes[at]);
        let name_width = nodes()
            .filter(|node| node.link.is_none())
            .map(|node| 2 * node.depth + node.name.len())
            .max();
        let name_width = name_width.unwrap_or(0).min(width * 2 / 5);
        let line = |node: &Node, folded: bool| {
            let fold = node.nest.map_or(' ', |_| if folded { '+' } else { '-' });
            let name = format!("{}{fold}{}", "  ".repeat(node.depth), node.name);
            let name_width = if node.name.is_empty() { 0 } else { name_width };
            let (name_style, value_style) = match node {
                Node { odd: true, .. } => (theme::WARNING, PLAIN),
                Node { link: Some(_), .. } => (theme::CHANGED.not_bold(), theme::CHANGED),
                Node { nest: Some(_), .. } => (theme::STRONG, FAINT),
                _ => (PLAIN, theme::STRONG),
            };
            let name = Span::styled(format!("{name:<0$} ", name_width + 1), name_style);
            let mut line = Line::from(vec![
                name,
                Span::styled(theme::cut(&node.value, width), value_style),
            ]);
            let spare = width.saturating_sub(line.width() + 2).min(
                (name_width + 36)
                    .saturating_sub(line.width())
                    .max(node.wire.len() + 2),
            );
            line.extend(
                (spare > node.wire.len())
                    .then(|| Span::styled(format!("{:>spare$}", node.wire), FAINT)),
            );
            line
        };
        if let Some(node) = selected.filter(|node| focused && line(node, false).width() >= width) {
            let mut whole = bars::wrap(
                &theme::cut(&format!("{} {}", node.name, node.value), width * 20),
                inner.width,
            );
            whole.truncate(usize::from(inner.height / 2));
            inner.height -= whole.len() as u16;
            let below = Rect {
                y: inner.bottom(),
                height: whole.len() as u16,
                ..inner
            };
            theme::put_all(
                whole
                    .into_iter()
                    .map(|text| Line::styled(text, PLAIN.italic())),
                below,
                buffer,
            );
        }
        let visible = &self.visible;
        let folded = &self.folded;
        self.cursor
            .draw(visible.len(), focused, inner, buffer, |at| {
                line(&tree.nodes[visible[at]], folded[visible[at]])
            });
    }
}

fn parent(tree: &Tree, at: usize) -> Option<usize> {
    tree.nodes[..at]
        .iter()
        .rposition(|node| node.depth < tree.nodes[at].depth)
}

/// How a node lies on the wire, as `u16le_add: v+128, low byte first`.
fn place(node: &Node) -> String {
    let wire = node.wire.as_str();
    let order = match () {
        _ if wire.contains("le") => Some("low byte first"),
        _ if ["_badc", "_cdab", "_acb", "_bac"]
            .iter()
            .any(|order| wire.contains(order)) =>
        {
            Some("a is the high byte")
        }
        _ => None,
    };
    let transforms = [("_add", "v+128"), ("_neg", "-v"), ("_sub", "128-v")];
    let transform = transforms
        .into_iter()
        .find(|(suffix, _)| wire.ends_with(suffix))
        .map(|(_, words)| words);
    let raw = node.raw.as_ref().map(|raw| format!("is {raw}"));
    let notes: Vec<_> = transform
        .into_iter()
        .chain(order)
        .chain(raw.as_deref())
        .collect();
    if notes.is_empty() || wire.is_empty() {
        format!("{wire}{}", notes.concat())
    } else {
        format!("{wire}: {}", notes.join(", "))
    }
}

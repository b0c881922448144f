//! The fields that a layout can give, and their marks.

use super::{Item, Kind, Layout, Marks, Privacy, Scalar, Shape};

/// A value, group or list that a layout gives on at least one of its branches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// The names from the outermost field to this one. Items of a list add none.
    pub path: Vec<&'a str>,
    /// Its own marks, and those of what holds it.
    pub marks: Marks,
    /// `None` for bytes, groups and derived numbers. For a list, the type of its items.
    pub scalar: Option<Scalar>,
}

impl<'a> Field<'a> {
    pub fn name(&self) -> &'a str {
        self.path.last().copied().unwrap_or_default()
    }
}

impl Layout {
    /// In wire order, each group before what it holds.
    pub fn fields(&self) -> Vec<Field<'_>> {
        let mut found = Vec::new();
        list(&self.items, &[], Marks::default(), &mut found);
        found
    }

    /// Gives every field of that name at least this mark.
    pub(in crate::protocol) fn raise(&mut self, name: &str, privacy: Privacy) {
        if raise(&mut self.items, name, privacy) {
            self.privacy = self.privacy.max(Some(privacy));
        }
    }
}

fn list<'a>(items: &'a [Item], outer_path: &[&'a str], outer: Marks, found: &mut Vec<Field<'a>>) {
    for item in items {
        match item {
            Item::Field { name, shape, .. } => {
                let path = [outer_path, &[name]].concat();
                list_shape(shape, path, outer, found);
            }
            Item::Derived { name, marks, .. } if !name.starts_with('_') => {
                let path = [outer_path, &[name]].concat();
                found.push(Field {
                    path,
                    marks: marks.within(outer),
                    scalar: None,
                });
            }
            Item::Derived { .. } => {}
            Item::Label { name, .. } => {
                let path = [outer_path, &[name]].concat();
                found.push(Field {
                    path,
                    marks: Marks::default(),
                    scalar: Some(Scalar::Text),
                });
            }
            Item::If {
                then, otherwise, ..
            } => {
                list(then, outer_path, outer, found);
                list(otherwise, outer_path, outer, found);
            }
            Item::Match {
                arms, otherwise, ..
            } => {
                for branch in arms.iter().map(|(_, items)| items).chain(otherwise) {
                    list(branch, outer_path, outer, found);
                }
            }
            Item::Bits(items) => list(items, outer_path, outer, found),
        }
    }
}

fn list_shape<'a>(shape: &'a Shape, path: Vec<&'a str>, outer: Marks, found: &mut Vec<Field<'a>>) {
    let marks = shape.marks.within(outer);
    match &shape.kind {
        Kind::Scalar(scalar) => found.push(Field {
            path,
            marks,
            scalar: Some(*scalar),
        }),
        Kind::Bytes(_) => found.push(Field {
            path,
            marks,
            scalar: None,
        }),
        Kind::List(item, _) => list_shape(item, path, marks, found),
        Kind::Group(group) | Kind::Block { group, .. } => {
            found.push(Field {
                path: path.clone(),
                marks,
                scalar: None,
            });
            list(&group.items, &path, marks, found);
        }
    }
}

/// Says whether there was such a field.
fn raise(items: &mut [Item], wanted: &str, privacy: Privacy) -> bool {
    let mut found = false;
    for item in items {
        found |= match item {
            Item::Field {
                name,
                shape: Shape { marks, .. },
                ..
            }
            | Item::Derived { name, marks, .. }
                if name == wanted =>
            {
                marks.privacy = marks.privacy.max(Some(privacy));
                true
            }
            Item::Field { shape, .. } => raise_within(shape, wanted, privacy),
            Item::Derived { .. } | Item::Label { .. } => false,
            Item::If {
                then, otherwise, ..
            } => raise(then, wanted, privacy) | raise(otherwise, wanted, privacy),
            Item::Match {
                arms, otherwise, ..
            } => {
                let branches = arms.iter_mut().map(|(_, items)| items).chain(otherwise);
                branches.fold(false, |found, branch| {
                    raise(branch, wanted, privacy) | found
                })
            }
            Item::Bits(items) => raise(items, wanted, privacy),
        };
    }
    found
}

fn raise_within(shape: &mut Shape, wanted: &str, privacy: Privacy) -> bool {
    match &mut shape.kind {
        Kind::Scalar(_) | Kind::Bytes(_) => false,
        Kind::List(item, _) => raise_within(item, wanted, privacy),
        Kind::Group(group) | Kind::Block { group, .. } => raise(&mut group.items, wanted, privacy),
    }
}

//! Changes the strings in a class file's constant pool. No instruction moves, so the class still verifies.

use std::ops::Range;

use anyhow::{Context, Result};

const UTF8: u8 = 1;
const STRING: u8 = 8;
const FIELD: u8 = 9;
const METHOD: u8 = 10;
const METHOD_HANDLE: u8 = 15;
const LDC: u8 = 0x12;
const COUNT_AT: usize = 8;
const FULL: &str = "its class has no room for another constant";

pub struct Pool<'a> {
    class: &'a [u8],
    /// Each constant with its tag, by index. Index 0 and the second half of a long are empty.
    entries: Vec<Vec<u8>>,
    /// What follows the pool.
    body: Range<usize>,
    /// Bytes of the body to overwrite, and where.
    operands: Vec<(usize, Vec<u8>)>,
}

fn u16_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

impl<'a> Pool<'a> {
    /// `None` if the bytes are not a class file.
    pub fn parse(class: &'a [u8]) -> Option<Self> {
        class.strip_prefix(b"\xca\xfe\xba\xbe")?;
        let count = u16_at(class, COUNT_AT)?;
        let mut entries = vec![Vec::new()];
        let mut at = COUNT_AT + 2;
        while entries.len() < count {
            let length = match *class.get(at)? {
                UTF8 => 3 + u16_at(class, at + 1)?,
                7 | STRING | 16 | 19 | 20 => 3,
                METHOD_HANDLE => 4,
                3 | 4 | 9..=12 | 17 | 18 => 5,
                5 | 6 => 9,
                _ => return None,
            };
            entries.push(class.get(at..at + length)?.to_vec());
            if matches!(class[at], 5 | 6) {
                entries.push(Vec::new());
            }
            at += length;
        }
        Some(Self {
            class,
            entries,
            body: at..class.len(),
            operands: Vec::new(),
        })
    }

    /// Each string constant's index and text, in Java's own variant of UTF-8.
    pub fn strings(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (0..self.entries.len()).filter_map(|index| {
            let [UTF8, _, _, text @ ..] = &self.entries.get(self.text_index(index)?)?[..] else {
                return None;
            };
            Some((index, text))
        })
    }

    /// Changes a string for all who use it.
    pub fn set_string(&mut self, index: usize, text: &[u8]) -> Result<()> {
        let text_index = self.text_index(index).context("not a string constant")?;
        let old = &self.entries[text_index][3..];
        // A string shares its text with any class or member of the same name.
        if old.contains(&b'.') || old.len() > 60 || old.first().is_some_and(u8::is_ascii_digit) {
            self.entries[text_index] = utf8(text)?;
        } else {
            self.entries[index] = self.push_text(text)?;
        }
        Ok(())
    }

    /// Gives the one instruction at `at` in the file a string of its own. `member_uses` are the places of
    /// all instructions that name a field or method.
    pub fn set_loaded_string(
        &mut self,
        at: usize,
        text: &[u8],
        member_uses: &[usize],
    ) -> Result<()> {
        let string = self.push_text(text)?;
        let operand = if self.class[at] != LDC {
            self.push(string)?.to_be_bytes().to_vec()
        } else if let Ok(index) = u8::try_from(self.entries.len()) {
            self.push(string)?;
            vec![index]
        } else {
            let index = self.free_low_index(member_uses)?;
            self.entries[usize::from(index)] = string;
            vec![index]
        };
        self.operands.push((at + 1, operand));
        Ok(())
    }

    /// The index of the constant that the instruction at `at` in the file loads.
    pub fn loaded_at(&self, at: usize) -> usize {
        if self.class[at] == LDC {
            self.class[at + 1].into()
        } else {
            u16_at(self.class, at + 1).unwrap_or_default()
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut body = self.class[self.body.clone()].to_vec();
        for (at, operand) in &self.operands {
            body[at - self.body.start..][..operand.len()].copy_from_slice(operand);
        }
        [
            &self.class[..COUNT_AT],
            &(self.entries.len() as u16).to_be_bytes(),
            &self.entries.concat(),
            &body,
        ]
        .concat()
    }

    /// `ldc` reaches only the first 256 constants. A field or method can move out of them: unless a method handle
    /// names it, only instructions do, and theirs is a wide operand.
    fn free_low_index(&mut self, member_uses: &[usize]) -> Result<u8> {
        let is_movable = |&index: &u8| {
            let has_handle = self
                .entries
                .iter()
                .any(|entry| matches!(entry[..], [METHOD_HANDLE, _, 0, of] if of == index));
            matches!(
                self.entries[usize::from(index)].first(),
                Some(&(FIELD | METHOD))
            ) && !has_handle
        };
        let low = (1..=u8::MAX).find(is_movable).context(FULL)?;
        let moved = self.push(self.entries[usize::from(low)].clone())?;
        let uses = member_uses
            .iter()
            .filter(|&&at| u16_at(self.class, at + 1) == Some(low.into()));
        self.operands
            .extend(uses.map(|at| (at + 1, moved.to_be_bytes().to_vec())));
        Ok(low)
    }

    fn text_index(&self, index: usize) -> Option<usize> {
        u16_at(self.entries.get(index)?.strip_prefix(&[STRING])?, 0)
    }

    /// Adds the text, and returns a string constant that points at it.
    fn push_text(&mut self, text: &[u8]) -> Result<Vec<u8>> {
        Ok([&[STRING], &self.push(utf8(text)?)?.to_be_bytes()[..]].concat())
    }

    fn push(&mut self, entry: Vec<u8>) -> Result<u16> {
        let count = u16::try_from(self.entries.len() + 1).context(FULL)?;
        self.entries.push(entry);
        Ok(count - 1)
    }
}

fn utf8(text: &[u8]) -> Result<Vec<u8>> {
    let length = u16::try_from(text.len()).context("the new text is too long for a class file")?;
    Ok([&[UTF8], &length.to_be_bytes()[..], text].concat())
}

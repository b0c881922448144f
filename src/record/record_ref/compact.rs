//! Reads a line as runetap writes it: no spaces, and no escapes in the strings that a `RecordRef` borrows.
//!
//! Every pass over a capture spends most of its time here, and this takes half of what serde does. It gives up on
//! anything unusual, and serde then has the last word.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ChangeRef, RecordRef};
use crate::record::VarKind;
use crate::wire::Side;

pub fn parse(line: &str) -> Option<RecordRef<'_>> {
    let mut seq = None;
    let mut time_us = None;
    let mut kind = None;
    let mut record_ref = RecordRef {
        line,
        seq: 0,
        time_us: 0,
        kind: "",
        conn: None,
        from: None,
        offset: None,
        opcode: None,
        length: None,
        payload: None,
        fields: None,
        changes: Default::default(),
        name: Default::default(),
        redacted: false,
        withheld: false,
        doubted: false,
        mismatch: None,
    };
    let mut rest = Rest { line, at: 0 };
    rest.expect("{")?;
    loop {
        match () {
            _ if rest.take("\"type\":") => kind = Some(rest.text()?),
            _ if rest.take("\"seq\":") => seq = Some(rest.number()?),
            _ if rest.take("\"time_us\":") => time_us = Some(rest.number()?),
            _ if rest.take("\"conn\":") => record_ref.conn = Some(rest.number()?.try_into().ok()?),
            _ if rest.take("\"from\":\"server\"") => record_ref.from = Some(Side::Server),
            _ if rest.take("\"from\":\"client\"") => record_ref.from = Some(Side::Client),
            _ if rest.take("\"offset\":") => record_ref.offset = Some(rest.number()?),
            _ if rest.take("\"opcode\":") => {
                record_ref.opcode = Some(rest.number()?.try_into().ok()?)
            }
            _ if rest.take("\"name\":") => record_ref.name = rest.text()?.into(),
            _ if rest.take("\"length\":") => record_ref.length = Some(rest.number()?),
            _ if rest.take("\"payload\":") => record_ref.payload = Some(rest.text()?),
            _ if rest.take("\"fields\":") => {
                record_ref.fields = Some(rest.value().filter(|it| it.get() != "null")?)
            }
            _ if rest.take("\"changes\":[") => record_ref.changes = rest.changes()?,
            _ if rest.take("\"redacted\":true") => record_ref.redacted = true,
            _ if rest.take("\"withheld\":true") => record_ref.withheld = true,
            _ => return None,
        }
        if !rest.take(",") {
            rest.expect("}").filter(|()| rest.at == line.len())?;
            return Some(RecordRef {
                seq: seq?,
                time_us: time_us?,
                kind: kind?,
                ..record_ref
            });
        }
    }
}

struct Rest<'a> {
    line: &'a str,
    at: usize,
}

impl<'a> Rest<'a> {
    #[inline(always)]
    fn bytes(&self) -> &'a [u8] {
        &self.line.as_bytes()[self.at..]
    }

    #[inline(always)]
    fn take(&mut self, text: &str) -> bool {
        let found = self.bytes().starts_with(text.as_bytes());
        self.at += if found { text.len() } else { 0 };
        found
    }

    #[inline(always)]
    fn expect(&mut self, text: &str) -> Option<()> {
        self.take(text).then_some(())
    }

    #[inline]
    fn number(&mut self) -> Option<u64> {
        let bytes = self.bytes();
        let mut number = 0u64;
        let mut digits = 0;
        while let Some(digit @ b'0'..=b'9') = bytes.get(digits) {
            (number, digits) = (
                number.wrapping_mul(10).wrapping_add((digit - b'0').into()),
                digits + 1,
            );
        }
        self.at += digits;
        (digits == 1 || (2..20).contains(&digits) && bytes[0] != b'0').then_some(number)
    }

    #[inline]
    fn text(&mut self) -> Option<&'a str> {
        self.expect("\"")?;
        let start = self.at;
        self.at += self
            .bytes()
            .iter()
            .position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
        self.expect("\"")?;
        self.line.get(start..self.at - 1)
    }

    #[inline]
    fn value(&mut self) -> Option<&'a RawValue> {
        let rest = self
            .line
            .get(self.at..)
            .filter(|rest| rest.as_bytes().first() > Some(&b' '))?;
        let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?;
        self.at += value.get().len();
        Some(value)
    }

    fn changes(&mut self) -> Option<Vec<ChangeRef<'a>>> {
        let mut changes = Vec::with_capacity(4);
        loop {
            self.expect("{\"var\":")?;
            let var = match () {
                _ if self.take("\"varp\"") => VarKind::Varp,
                _ if self.take("\"varbit\"") => VarKind::Varbit,
                _ => self.expect("\"varc\"").map(|()| VarKind::Varc)?,
            };
            let id = self
                .expect(",\"id\":")
                .and_then(|()| self.number()?.try_into().ok())?;
            let old = self.expect(",\"old\":").and_then(|()| self.value())?;
            let new = self.expect(",\"new\":").and_then(|()| self.value())?;
            if self.take(",\"name\":") {
                self.text()?;
            }
            changes.push(ChangeRef { var, id, old, new });
            if !self.take("},") {
                return self.expect("}]").map(|()| changes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"type":"packet","seq":12,"time_us":0,"conn":1,"from":"server","offset":70,"opcode":129,"name":"VARP_LARGE","length":6,"payload":"0087","fields":{"id":7,"a":["\"é"]},"changes":[{"var":"varp","id":7,"old":0,"new":-5},{"var":"varbit","id":2,"old":1,"new":"9","name":"x"}],"redacted":true}"#;

    #[test]
    fn whatever_it_reads_serde_reads_the_same() {
        assert!(parse(LINE).is_some());
        let pieces = [
            "",
            "0",
            "9",
            "99999999999999999999",
            "-",
            ".5",
            " ",
            "\"",
            "\\",
            ",",
            "}",
            "]",
            "\x1b",
            "é",
            "null",
        ];
        for (at, old) in LINE.char_indices() {
            let before = &LINE[..at];
            let from = &LINE[at..];
            let after = &LINE[at + old.len_utf8()..];
            let edits = pieces.iter().flat_map(|piece| {
                [
                    [before, piece, from],
                    [before, piece, after],
                    [before, piece, ""],
                ]
            });
            for line in edits.map(|parts| parts.concat()) {
                let Some(quick) = parse(&line) else { continue };
                let careful = serde_json::from_str::<RecordRef>(&line)
                    .unwrap_or_else(|error| panic!("{error}: {line}"));
                assert_eq!(
                    format!("{quick:?}"),
                    format!(
                        "{:?}",
                        RecordRef {
                            line: &line,
                            ..careful
                        }
                    )
                );
            }
        }
    }
}

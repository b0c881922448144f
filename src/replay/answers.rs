//! Which of the server's packets a replay waits for. The fixture's and the live ones are counted in the same way.

use crate::analysis::diff::{Blocks, Rules, Sifted, hash, kind_of, packet_name};
use crate::protocol::{PacketDef, Protocol};
use crate::record::RecordRef;

pub struct Answers<'a> {
    rules: &'a Rules,
    blocks: Blocks,
}

/// A packet that will be compared, or one aspect of the own player in it.
pub struct Answer {
    /// Equal for answers that stand for each other.
    pub kind: u64,
    /// What it is about, beyond its packet's name.
    detail: String,
}

impl<'a> Answers<'a> {
    pub fn new(protocol: &Protocol, rules: &'a Rules) -> Self {
        Self {
            rules,
            blocks: Blocks::of(protocol),
        }
    }

    pub fn in_packet(
        &self,
        packet: &RecordRef,
        def: &PacketDef,
        own_index: Option<u16>,
    ) -> Vec<Answer> {
        match (self.rules.sift(packet, Some(def)), own_index) {
            (Sifted::Compared(set), _) => {
                let detail = set
                    .as_ref()
                    .map(|(var, _)| format!(" for {var}"))
                    .unwrap_or_default();
                vec![Answer {
                    kind: kind_of(packet, set.as_ref()),
                    detail,
                }]
            }
            (Sifted::OwnPlayer, Some(own_index)) => {
                let aspects = self
                    .blocks
                    .aspects_in(packet, own_index, self.rules)
                    .into_iter();
                aspects
                    .map(|it| Answer {
                        kind: hash(it),
                        detail: format!(" with the own {}", it.as_str()),
                    })
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Answer {
    pub fn in_words(&self, packet: &RecordRef) -> String {
        format!(
            "{}{} (seq {})",
            packet_name(packet),
            self.detail,
            packet.seq
        )
    }
}

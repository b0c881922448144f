//! Finds the revision number in a client's code.

use std::collections::BTreeSet;

use cafebabe::bytecode::Opcode;

use super::code::{Step, int, text};

#[derive(Default)]
pub struct RevisionClues {
    /// Old School and early RS2 start their applet with its width, its height and the revision.
    after_applet_size: BTreeSet<i32>,
    /// Later RS2 passes it with the sub-revision and a flag, or prints the two in its console...
    beside_sub_revision: BTreeSet<i32>,
    /// ...and writes it twice in one method, for the lobby's login and the world's.
    written_twice: BTreeSet<i32>,
}

impl RevisionClues {
    pub fn read(&mut self, steps: &[Step]) {
        let mut written = BTreeSet::new();
        for (at, step) in steps.iter().enumerate() {
            let printed = || {
                text(step)?
                    .split_once(' ')
                    .filter(|(_, sub)| sub.parse::<u8>().is_ok())?
                    .0
                    .parse()
                    .ok()
            };
            self.beside_sub_revision.extend::<Option<i32>>(printed());

            let Some(first @ 400..=999) = int(step) else {
                continue;
            };
            let more: Vec<i32> = steps[at + 1..].iter().take(5).map_while(int).collect();
            let next = steps.get(at + 1 + more.len()).map(|(_, opcode)| opcode);
            let is_call = matches!(
                next,
                Some(Opcode::Invokevirtual(_) | Opcode::Invokespecial(_))
            );
            let follows_receiver =
                at > 0 && matches!(steps[at - 1].1, Opcode::Aload(_) | Opcode::Getstatic(_));
            // An obfuscator adds one argument of its own to each call.
            match (first, &more[..]) {
                (765, [503, revision @ 1..=999, ..]) if is_call && follows_receiver => {
                    self.after_applet_size.insert(*revision);
                }
                (_, [1..=9]) if matches!(next, Some(Opcode::Getstatic(_))) => {
                    self.beside_sub_revision.insert(first);
                }
                (_, [] | [_]) if is_call && !written.insert(first) => {
                    self.written_twice.insert(first);
                }
                _ => {}
            }
        }
    }

    /// `None` unless the clues point at exactly one number.
    pub fn revision(&self) -> Option<u32> {
        let mut numbers = &self.beside_sub_revision & &self.written_twice;
        numbers.extend(&self.after_applet_size);
        numbers
            .first()
            .filter(|_| numbers.len() == 1)
            .map(|&number| number as u32)
    }
}

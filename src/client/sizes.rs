//! Finds the packet size tables in a client by their shape, since obfuscation leaves no names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use cafebabe::bytecode::{Opcode, PrimitiveArrayType};

use super::code::{self, Field, Method, Step, int};
use super::jar::{self, Class};
use super::revision::RevisionClues;
use super::tables::{Entry, Source, Table, Tables};

/// Fewer than any game table has, and more than the tables of login and zone packets have.
const MIN_PACKETS: usize = 40;
const SIZES: std::ops::RangeInclusive<i32> = -2..=5000;
/// The buffers that a client takes for a packet of size -1 and of size -2.
const SEND_BUFFERS: [i32; 2] = [260, 10_000];

/// The sizes of the server's and the client's packets, from a jar or a folder of class files.
pub fn size_tables(path: &Path) -> Result<Tables> {
    let classes = jar::read_classes(path)?;
    let mut survey = Survey::default();
    let mut clues = RevisionClues::default();
    let unreadable = code::for_each_method(&classes, |method| {
        survey.read_objects(method);
        survey.read_arrays(method.steps);
        clues.read(method.steps);
    });
    let skipped = (unreadable > 0).then(|| {
        format!(
            "{unreadable} of {} classes could not be parsed",
            classes.len()
        )
    });
    let found = survey.tables(&classes).map_err(|why| {
        let skipped = skipped
            .as_ref()
            .map(|skipped| format!(", and {skipped}"))
            .unwrap_or_default();
        anyhow::anyhow!("no packet sizes in {}: {why}{skipped}", path.display())
    })?;
    Ok(Tables {
        revision: clues.revision(),
        notes: found.notes.into_iter().chain(skipped).collect(),
        ..found
    })
}

/// An object that is made from constants.
struct Instance {
    arguments: Vec<Option<i32>>,
    field: Option<Field>,
}

#[derive(Default)]
struct Kind {
    instances: Vec<Instance>,
    computed: bool,
}

#[derive(Default)]
struct Survey {
    kinds: BTreeMap<String, Kind>,
    enums: BTreeSet<String>,
    arrays: Vec<Vec<i32>>,
    array_fields: BTreeMap<Field, usize>,
}

/// A class whose instances look like packets.
struct Candidate {
    class: String,
    table: Table,
    notes: Vec<String>,
    /// Whether code finds an instance by its number, as it must for a packet that it receives.
    looked_up: bool,
    /// Whether code picks a buffer by an instance's size, as it does for a packet that it sends.
    sent: bool,
}

impl Survey {
    fn read_objects(&mut self, method: &Method) {
        if method.class.super_class.as_deref() == Some("java/lang/Enum") {
            self.enums.insert(method.class.this_class.to_string());
        }
        for made in
            code::constructions(method.steps).filter(|made| !made.class.starts_with("java/"))
        {
            let kind = self.kinds.entry(made.class.into()).or_default();
            match made.arguments {
                Some([] | [_]) => {}
                Some(arguments) => kind.instances.push(Instance {
                    arguments: arguments.iter().map(int).collect(),
                    field: made.stored_in,
                }),
                None => kind.computed = true,
            }
        }
    }

    /// Arrays with a slot for each opcode, filled by an initializer or by assignments to their field.
    fn read_arrays(&mut self, steps: &[Step]) {
        let mut newest = None;
        for (at, step) in steps.iter().enumerate() {
            match (&step.1, &steps[..at]) {
                (Opcode::Newarray(kind), [.., length]) => {
                    let is_table = matches!(kind, PrimitiveArrayType::Int)
                        && matches!(int(length), Some(256 | 257));
                    newest = is_table.then(|| {
                        self.arrays.push(vec![0; 256]);
                        self.arrays.len() - 1
                    });
                }
                (Opcode::Putstatic(_), _) => self
                    .array_fields
                    .extend(code::stored_field(step).zip(newest.take())),
                (Opcode::Iastore, [.., array, index, value]) => {
                    let by_field = || self.array_fields.get(&code::loaded_field(array)?).copied();
                    if let Some(array) = if matches!(array.1, Opcode::Dup) {
                        newest
                    } else {
                        by_field()
                    } && let (Some(index), Some(value)) = (int(index), int(value))
                        && let Some(slot) = self.arrays[array].get_mut(index as usize)
                    {
                        *slot = value;
                    }
                }
                _ => {}
            }
        }
    }

    fn tables(self, classes: &[Class]) -> Result<Tables> {
        let mut candidates: Vec<Candidate> = (self.kinds.iter())
            .filter_map(|(class, kind)| kind.candidate(class, self.enums.contains(class)))
            .collect();
        if candidates.is_empty() {
            return array_tables(self.arrays);
        }
        code::for_each_method(classes, |method| {
            candidates
                .iter_mut()
                .for_each(|each| each.read_uses(method))
        });

        let names = candidates
            .iter()
            .map(|each| format!("{:?}", each.class))
            .collect::<Vec<_>>()
            .join(", ");
        let any_sent = candidates.iter().any(|each| each.sent);
        let (mut client, mut server): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|each| if any_sent { each.sent } else { !each.looked_up });
        server.retain(|each| each.looked_up);
        let (Some(server), true, 0..=1) = (server.pop(), server.is_empty(), client.len()) else {
            bail!(
                "the classes {names} look like packet tables, but their use does not show which side sends which"
            );
        };
        let (client, client_notes) = client
            .pop()
            .map(|client| (client.table, client.notes))
            .unwrap_or_default();
        let notes = [server.notes, client_notes].concat();
        Ok(Tables {
            source: Source::Objects,
            revision: None,
            server: server.table,
            client,
            notes,
        })
    }
}

fn looks_like_sizes(sizes: &[i32]) -> bool {
    let mostly_small = sizes.iter().filter(|&&size| size < 32).count() * 10 >= sizes.len() * 9;
    mostly_small
        && sizes.iter().all(|size| SIZES.contains(size))
        && [-2, -1, 0].iter().all(|size| sizes.contains(size))
}

fn array_tables(mut arrays: Vec<Vec<i32>>) -> Result<Tables> {
    arrays.retain(|sizes| {
        looks_like_sizes(sizes) && sizes.iter().filter(|&&size| size != 0).count() >= MIN_PACKETS
    });
    arrays.dedup();
    let [sizes] = &arrays[..] else {
        match arrays.len() {
            0 => bail!(
                "no class holds a table of them. A launcher does not; name the jar that it downloads"
            ),
            count => bail!("{count} arrays look like the table, and nothing shows which it is"),
        }
    };
    let server = (0..)
        .zip(sizes.iter().copied().map(Entry::of_size))
        .collect();
    Ok(Tables {
        source: Source::Array,
        revision: None,
        server,
        client: Table::new(),
        notes: Vec::new(),
    })
}

impl Kind {
    /// A table has exactly one argument that numbers its instances, and one that holds sizes.
    fn candidate(&self, class: &str, is_enum: bool) -> Option<Candidate> {
        let count = Some(self.instances.len()).filter(|&count| count >= MIN_PACKETS)?;
        // The compiler puts an enum's name and ordinal first.
        let first = if is_enum { 2 } else { 0 };
        let column = |at: usize| {
            self.instances
                .iter()
                .map(|each| *each.arguments.get(at)?)
                .collect::<Option<Vec<_>>>()
        };
        let columns: Vec<Vec<i32>> = (first..first + 4).filter_map(column).collect();
        let only = |test: &dyn Fn(&[i32]) -> bool| {
            let mut passing = columns.iter().filter(|column| test(column));
            passing.next().filter(|_| passing.next().is_none())
        };
        let sizes = only(&looks_like_sizes)?;
        let opcodes = only(&|column| {
            let distinct = column.iter().collect::<BTreeSet<_>>().len();
            distinct >= MIN_PACKETS
                && distinct * 2 >= count
                && column.iter().all(|opcode| (-1..0x8000).contains(opcode))
        })?;

        let mut table = Table::new();
        let mut disputed = BTreeSet::new();
        for ((&opcode, &size), instance) in opcodes.iter().zip(sizes).zip(&self.instances) {
            let Ok(opcode) = u16::try_from(opcode) else {
                continue;
            };
            let name = instance.field.as_ref().map(|(_, name)| name.clone());
            if table
                .entry(opcode)
                .or_insert(Entry {
                    name,
                    ..Entry::of_size(size)
                })
                .size
                != size
            {
                disputed.insert(opcode);
            }
        }
        table.retain(|opcode, _| !disputed.contains(opcode));
        let mut notes: Vec<String> = disputed
            .iter()
            .map(|opcode| format!("{class:?} gives opcode {opcode} two sizes, so it is left out"))
            .collect();
        if self.computed {
            notes.push(format!(
                "{class:?} is also made from values that are known only at run time; those are left out"
            ));
        }
        Some(Candidate {
            class: class.into(),
            table,
            notes,
            looked_up: false,
            sent: false,
        })
    }
}

impl Candidate {
    fn read_uses(&mut self, method: &Method) {
        let descriptor = format!("L{};", self.class);
        let is_parameter = method
            .info
            .descriptor
            .parameters
            .iter()
            .any(|each| each.to_string() == descriptor);
        let pushes = |value: &i32| method.steps.iter().any(|step| int(step) == Some(*value));
        self.sent |= is_parameter && SEND_BUFFERS.iter().all(pushes);

        let list = format!("[{descriptor}");
        self.looked_up |= method.steps.iter().any(|(_, opcode)| match opcode {
            // An enum always has a list, which its own `values()` reads and `$values()` makes.
            Opcode::Invokestatic(member) | Opcode::Getstatic(member) => {
                let name = &member.name_and_type.name;
                let kind = &member.name_and_type.descriptor;
                kind.ends_with(&list) && !name.starts_with('$') && !name.starts_with("ENUM$")
            }
            _ => false,
        });
    }
}

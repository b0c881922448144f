//! Makes a capture fit to commit or share: personal values get stand-ins, and what cannot be cleaned is left out.

mod gaps;
mod shapes;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use gaps::Gaps;
pub use shapes::{Shape, schema};
pub use summary::Exported;

use crate::analysis::diff::assignment;
use crate::analysis::filter::Filter;
use crate::analysis::history::Var;
use crate::analysis::symbols::Symbols;
use crate::analysis::var_prefs::VarPrefs;
use crate::cache::{Catalog, Definitions};
use crate::capture::{Capture, Context};
use crate::files::{self, Existing};
pub use crate::privacy::LeftOut;
use crate::privacy::{Cleaner, PersonalValues, Unknown, definition};
use crate::record::{Body, ConnId, Header, Record, RecordRef, VarKind};
use crate::wire::BySide;

/// The default keeps every game connection whole, as a capture.
#[derive(Clone, Default)]
pub struct ExportOptions {
    /// Only the packets, findings and JS5 messages that match. Logins are always kept.
    pub filter: Option<String>,
    /// Only those with a `seq` in this range.
    pub span: Option<RangeInclusive<u64>>,
    /// Keep what is not understood, although it could hold key presses and private messages.
    pub keep_unknown: bool,
    /// More names of the own player, such as a display name that no field holds.
    pub own_names: Vec<String>,
    /// Keep JS5 connections, which no diff or replay reads.
    pub keep_js5: bool,
    /// For the table of packed chat.
    pub catalog: Option<Arc<Catalog>>,
    pub shape: Shape,
    /// Replace the output if it exists.
    pub force: bool,
}

/// The same capture and options always give the same bytes.
pub fn export(
    capture: &Capture,
    output: impl AsRef<Path>,
    options: &ExportOptions,
) -> Result<Exported> {
    files::refuse_same(capture.path(), output.as_ref())?;
    let terms = Terms {
        unknown: BySide([Unknown::from_flag(options.keep_unknown); 2]),
        existing: Existing::from_flag(options.force),
        defined: Vec::new(),
    };
    export_with(capture, output.as_ref(), options, terms)
}

/// What a replay that updates its fixture needs beyond the options, which these overrule.
pub(crate) struct Terms {
    /// By the sender.
    pub unknown: BySide<Unknown>,
    pub existing: Existing,
    /// Variables whose definitions are kept even if the capture never sets them.
    pub defined: Vec<Var>,
}

pub(crate) fn export_with(
    capture: &Capture,
    output: &Path,
    options: &ExportOptions,
    terms: Terms,
) -> Result<Exported> {
    if options.shape != Shape::Raw {
        files::check_output(output, terms.existing)?;
    }
    let clocks = capture.header().clocks.clone();
    let held = clocks
        .iter()
        .filter_map(|clock| Var::parse(clock))
        .chain(terms.defined)
        .collect();
    let (plan, survey) = Plan::make(capture, options, held)?;
    let huffman = options
        .catalog
        .as_ref()
        .and_then(|catalog| catalog.huffman());
    let cleaner = survey.into_cleaner(huffman, terms.unknown)?;
    let partial = plan.is_partial || capture.header().partial;
    let header = Header {
        partial,
        keep_unknown: options.keep_unknown,
        clocks,
        ..Header::new("export", None)
    };
    let mut exported = Exported::new(output);
    shapes::write(options.shape, output, terms.existing, &header, |put| {
        let gaps = Gaps::new(&plan.last_packets, cleaner.context());
        let mut pass = Pass {
            plan: &plan,
            cleaner: &cleaner,
            exported: &mut exported,
            put,
            seq: 0,
            gaps,
        };
        capture.scan(|record_ref| pass.take(record_ref).map(ControlFlow::Continue))
    })?;
    Ok(exported)
}

/// What will be kept.
struct Plan {
    filter: Filter,
    span: RangeInclusive<u64>,
    connections: BTreeSet<ConnId>,
    /// The `seq` of each connection's last packet that is kept.
    last_packets: BTreeMap<ConnId, u64>,
    is_partial: bool,
    held: BTreeSet<Var>,
}

impl Plan {
    fn make(
        capture: &Capture,
        options: &ExportOptions,
        held: BTreeSet<Var>,
    ) -> Result<(Self, PersonalValues)> {
        let symbols =
            Symbols::new(options.catalog.clone(), VarPrefs::default()).read_ahead(capture)?;
        let filter =
            Filter::for_capture(options.filter.as_deref().unwrap_or(""), capture, &symbols)?;
        let span = options.span.clone().unwrap_or(0..=u64::MAX);
        let mut plan = Self {
            filter,
            span,
            connections: Default::default(),
            last_packets: Default::default(),
            is_partial: false,
            held,
        };
        let mut survey = PersonalValues::default();
        let mut js5 = BTreeSet::new();
        options
            .own_names
            .iter()
            .for_each(|name| survey.add_own_name(name));
        let mut logins = BTreeSet::new();
        let mut selected = BTreeSet::new();
        capture.scan(|record_ref| {
            survey.learn(record_ref)?;
            let conn = record_ref.conn.unwrap_or(0);
            let is_selected = plan.selects(record_ref);
            selected.extend(is_selected.then_some(conn));
            logins.extend(
                (record_ref.kind == "login" && record_ref.seq <= *plan.span.end()).then_some(conn),
            );
            js5.extend((record_ref.kind == "js5_hello").then_some(conn));
            if record_ref.is_packet() && is_selected {
                plan.last_packets.insert(conn, record_ref.seq);
            }
            plan.is_partial |= record_ref.is_packet() && !is_selected;
            plan.hold(record_ref, &survey.facts.context)
                .map(ControlFlow::Continue)
        })?;
        let is_filtered = !plan.filter.text().is_empty();
        let keeps_js5 = options.keep_js5 || is_filtered || logins.is_empty();
        selected.retain(|conn| *conn != 0 && (keeps_js5 || !js5.contains(conn)));
        ensure!(
            !selected.is_empty() || !is_filtered && options.span.is_none(),
            "no record is selected, so there is nothing to export. Try the filter or span with `runetap show`"
        );
        plan.connections = &selected | &logins;
        let varbits = survey.facts.context.varbits();
        let of_varbits = plan
            .held
            .iter()
            .filter(|var| var.kind == VarKind::Varbit)
            .filter_map(|var| varbits.get(var.id));
        plan.held
            .extend(Vec::from_iter(of_varbits.map(|varbit| Var {
                kind: VarKind::Varp,
                id: varbit.varp,
            })));
        Ok((plan, survey))
    }

    fn selects(&self, record_ref: &RecordRef) -> bool {
        self.span.contains(&record_ref.seq) && self.filter.matches(record_ref)
    }

    fn hold(&mut self, record_ref: &RecordRef, context: &Context) -> Result<()> {
        if record_ref.seq > *self.span.end() {
            return Ok(());
        }
        self.held.extend(record_ref.changes.iter().map(Var::from));
        self.held.extend(
            definition(context, record_ref)
                .and_then(|def| assignment(record_ref, def))
                .map(|(var, _)| var),
        );
        if record_ref.kind == "state"
            && let Body::State(state) = record_ref.record()?.body
        {
            for (kind, values) in [
                (VarKind::Varp, state.varps),
                (VarKind::Varbit, state.varbits),
                (VarKind::Varc, state.varcs),
            ] {
                self.held
                    .extend(values.into_iter().map(|(id, _)| Var { kind, id }));
            }
        }
        Ok(())
    }

    fn keeps(&self, record_ref: &RecordRef) -> bool {
        let Some(conn) = record_ref.conn else {
            return matches!(record_ref.kind, "protocol" | "definitions")
                || self.selects(record_ref);
        };
        self.connections.contains(&conn)
            && match record_ref.kind {
                "open" | "login" | "login_response" | "game_start" | "js5_hello" | "state"
                | "skipped" | "close" => record_ref.seq <= *self.span.end(),
                // The packets that it voids are gone already.
                "retract" => false,
                _ => self.selects(record_ref),
            }
    }

    fn prune(&self, definitions: &mut Definitions, context: &Context) {
        let holds = |kind, id| self.held.contains(&Var { kind, id });
        let holds_varbit = |id| {
            context
                .varbits()
                .get(id)
                .is_some_and(|varbit| holds(VarKind::Varp, varbit.varp))
        };
        definitions
            .varbits
            .retain(|varbit| holds(VarKind::Varp, varbit.varp));
        definitions
            .varp_names
            .retain(|&(id, _)| holds(VarKind::Varp, id));
        definitions
            .varbit_names
            .retain(|&(id, _)| holds(VarKind::Varbit, id) || holds_varbit(id));
        definitions
            .varc_names
            .retain(|&(id, _)| holds(VarKind::Varc, id));
        // A whole list of items would outweigh the packets.
        definitions.obj_names.clear();
        definitions.npc_names.clear();
        definitions.loc_names.clear();
        definitions.interface_names.clear();
    }
}

struct Pass<'a> {
    plan: &'a Plan,
    cleaner: &'a Cleaner,
    exported: &'a mut Exported,
    put: &'a mut dyn FnMut(&Record) -> Result<()>,
    seq: u64,
    gaps: Gaps,
}

impl Pass<'_> {
    fn take(&mut self, record_ref: &RecordRef) -> Result<()> {
        let is_kept = self.plan.keeps(record_ref);
        if !is_kept && record_ref.changes.is_empty() {
            self.exported.js5_left_out |= record_ref.kind == "js5_hello";
            return Ok(());
        }
        let mut record = record_ref.record()?;
        let def = if record_ref.is_packet() {
            definition(self.cleaner.context(), record_ref)
        } else {
            None
        };
        let is_clean = def.is_some_and(|def| self.cleaner.leaves_alone(record_ref, def));
        let left_out = if is_clean {
            None
        } else {
            self.cleaner.clean(&mut record)
        };
        match &mut record.body {
            Body::Packet(packet) if self.plan.is_partial && !is_kept => {
                self.gaps.skip(record_ref.conn, &packet.changes)
            }
            Body::Packet(packet) if self.plan.is_partial => {
                if let Some(body) =
                    self.gaps
                        .bridge(record_ref.conn, record_ref.seq, &packet.changes)
                {
                    self.write(Record {
                        seq: record_ref.seq.saturating_sub(1),
                        time_us: record_ref.time_us,
                        conn: record_ref.conn,
                        body,
                    })?;
                }
            }
            Body::Definitions(definitions) => {
                self.plan.prune(definitions, self.cleaner.context());
                if definitions.is_empty() {
                    return Ok(());
                }
            }
            Body::Finding(finding) if finding.is_about_set_up() => return Ok(()),
            Body::Other => return Ok(()),
            _ => {}
        }
        if self.plan.is_partial {
            self.gaps.apply(&record);
        }
        if is_kept {
            self.exported
                .note(record_ref, left_out, self.cleaner.typed(&record));
            self.write(record)?;
        }
        Ok(())
    }

    /// Records keep their `seq`, unless a record that bridges a gap took it.
    fn write(&mut self, mut record: Record) -> Result<()> {
        self.seq = record.seq.max(self.seq.saturating_add(1));
        record.seq = self.seq;
        self.exported.records += 1;
        (self.put)(&record)
    }
}

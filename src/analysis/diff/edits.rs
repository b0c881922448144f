//! Packets whose `fields` someone has edited, so that they no longer say what the payload does. The fields count.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::protocol::layout::JsonFields;
use crate::protocol::{PacketDef, Slots};
use crate::record::{Body, Hex, RecordRef};

/// The packet's line with the payload that its fields stand for. `None` if they are those of its payload.
pub fn edited_line(packet: &RecordRef, def: Option<&PacketDef>) -> Result<Option<String>> {
    let Some((def, layout)) = def
        .filter(|def| def.decoder.is_none())
        .and_then(|def| Some((def, def.layout.as_ref()?)))
    else {
        return Ok(None);
    };
    let (Some(fields), Some(payload), None) = (packet.fields, packet.payload, packet.mismatch)
    else {
        return Ok(None);
    };
    let advice = || {
        format!(
            "record {} ({def}) cannot be used as it was edited",
            packet.seq
        )
    };
    let payload = const_hex::decode(payload).with_context(advice)?;
    let mut decoded = JsonFields::default();
    let fits = layout
        .read_all(&payload, &mut Slots::default(), &mut decoded)
        .is_ok();
    let members = fields
        .get()
        .strip_prefix('{')
        .and_then(|json| json.strip_suffix('}'));
    if fits && members.map(str::as_bytes) == Some(&decoded.text) {
        return Ok(None);
    }

    // The text may differ in spacing or order only, and a world list has more fields than its layout gives.
    let mut wanted: Value = serde_json::from_str(fields.get())?;
    let own = decoded.to_value();
    if def.role.is_some_and(|role| role.names_host()) {
        wanted
            .as_object_mut()
            .map(|members| members.shift_remove("list"));
    }
    if fits && wanted == own || packet.redacted {
        return Ok(None);
    }
    let payload = layout.encode(&wanted).with_context(advice)?;
    ensure!(
        def.size.holds(payload.len()),
        "{}: its fields take {} bytes, which its size does not allow",
        advice(),
        payload.len()
    );
    // A value that follows from others, or a misspelt name, would otherwise be ignored without a word.
    let again = layout.decode(&payload).values;
    if let Some(name) = first_ignored(&wanted, &own, &again) {
        bail!(
            "{}: `{name}` is not sent as such. Correct its name, or edit the field that it follows from",
            advice()
        );
    }
    let mut record = packet.record()?;
    if let Body::Packet(edited) = &mut record.body {
        edited.length = payload.len();
        edited.payload = Some(Hex(payload));
        overlay(&mut edited.fields, again);
    }
    Ok(Some(serde_json::to_string(&record)?))
}

/// The first key whose value was edited, and reads otherwise after encoding.
fn first_ignored<'a>(wanted: &'a Value, before: &Value, after: &Value) -> Option<&'a str> {
    match wanted {
        Value::Object(members) => members.iter().find_map(|(name, value)| {
            let is_single = !value.is_object() && !value.is_array();
            let is_ignored = is_single && *value != before[name] && *value != after[name];
            if is_ignored {
                Some(name.as_str())
            } else {
                first_ignored(value, &before[name], &after[name])
            }
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| first_ignored(item, &before[at], &after[at])),
        _ => None,
    }
}

fn overlay(fields: &mut Value, with: Value) {
    let list = fields.get_mut("list").map(Value::take);
    *fields = with;
    if let Some(list) = list
        && fields.get("list").is_none()
    {
        fields["list"] = list;
    }
}

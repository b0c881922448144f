//! Cleans logins, their responses and JS5 handshakes.

use serde_json::{Value, json};

use super::{Cleaner, LeftOut, Source, rewritten, without_secrets};
use crate::privacy::login::{doubt_in_details, understood_of_response};
use crate::protocol::{Layout, Protocol};
use crate::record::{ConnId, Hex, Login, LoginResponse};
use crate::wire::Side;

impl Cleaner {
    pub(super) fn login(&self, login: &mut Login, protocol: Option<&Protocol>) {
        cut_what_is_in_doubt(login, protocol);
        login.seed = [0; 4];
        login.username = self.pseudonyms.name(&login.username);
        let Some(request) =
            protocol.and_then(|protocol| protocol.login.requests.get(&login.opcode))
        else {
            login.payload = Hex::default();
            login.fields = json!({});
            login.unparsed = 0;
            return;
        };
        let mut fields = json!({});
        for (name, layout) in [("header", &request.header), ("rsa", &request.rsa)] {
            let bytes = login
                .fields
                .get(name)
                .and_then(|values| layout.encode(values).ok());
            if let Some((_, values)) = bytes.and_then(|bytes| self.block(layout, &bytes)) {
                fields[name] = values;
            }
        }
        if !login.payload.is_empty() {
            (login.payload, fields["details"]) = self
                .block(&request.details, &login.payload)
                .unwrap_or_default();
        }
        login.fields = fields;
        login.unparsed = login.unparsed.min(login.payload.len());
    }

    pub(super) fn response(&self, conn: ConnId, response: &mut LoginResponse) -> Option<LeftOut> {
        if response.payload.is_empty() {
            self.loose(&mut response.fields);
            return None;
        }
        let def = self
            .context()
            .protocol(conn)
            .and_then(|protocol| protocol.login.responses.get(&response.code));
        let layout = def
            .zip(self.facts.logins.get(&conn))
            .map(|(def, &kind)| def.layout(kind));
        if let Some(layout) = layout {
            let understood =
                understood_of_response(&layout.decode(&response.payload), &response.payload);
            response.payload.0[understood..].fill(0);
        }
        self.replace_block(layout, &mut response.payload, &mut response.fields)
    }

    pub(super) fn replace_block(
        &self,
        layout: Option<&Layout>,
        payload: &mut Hex,
        fields: &mut Value,
    ) -> Option<LeftOut> {
        let cleaned = layout.and_then(|layout| self.block(layout, payload));
        let left_out = (cleaned.is_none() && !payload.is_empty()).then_some(LeftOut::Personal);
        (*payload, *fields) = cleaned.unwrap_or_else(|| (Hex::default(), json!({})));
        left_out
    }

    /// A login or a response. What its layout does not read becomes zeros.
    fn block(&self, layout: &Layout, payload: &[u8]) -> Option<(Hex, Value)> {
        let decoded = layout.decode(payload);
        let source = Source {
            from: Side::Client,
            is_channel_chat: false,
        };
        let mut bytes = rewritten(layout, payload, &decoded, |span, value| {
            self.field(span, value, source)
        })?;
        if decoded.mismatch.is_none() {
            bytes.resize(bytes.len() + payload.len() - decoded.used, 0);
        }
        let fields = without_secrets(layout.decode(&bytes));
        Some((Hex(bytes), fields))
    }
}

/// An earlier release kept all of a login that a lenient layout would read.
fn cut_what_is_in_doubt(login: &mut Login, own: Option<&Protocol>) {
    let builtin = Protocol::builtin(&login.protocol).ok();
    let request = builtin
        .as_deref()
        .or(own)
        .and_then(|protocol| protocol.login.requests.get(&login.opcode));
    let doubt = request.and_then(|request| {
        doubt_in_details(&request.details.decode(&login.payload), &login.payload)
    });
    if let Some(doubt) = doubt {
        login.payload.0[doubt.from_byte..].fill(0);
        login.unparsed = login.unparsed.max(login.payload.len() - doubt.from_byte);
    }
}

//! A revision file, or a layout and after a 0 the bytes to run it on.
#![no_main]

use runetap::protocol::layout::JsonFields;
use runetap::protocol::{Layout, Protocol, Slots};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (text, payload) = data.split_at(
        data.iter()
            .position(|&byte| byte == 0)
            .unwrap_or(data.len()),
    );
    let text = String::from_utf8_lossy(text);
    if let Ok(layout) = text.parse::<Layout>() {
        let mut fields = JsonFields::default();
        let _ = (
            layout.fixed_size(),
            layout.read_all(payload, &mut Slots::default(), &mut fields),
        );
        fields.blank_secrets(&mut payload.to_vec());
        assert!(fields.to_value().is_object());
        let _ = layout.encode(&layout.decode(payload).values);
    } else if let Ok(protocol) = Protocol::parse("fuzzed", &text) {
        Protocol::parse("again", protocol.resolved_text()).unwrap();
    }
});

//! The results of replays as JUnit XML, which CI systems show test by test.

use std::io::{self, Write};
use std::time::Duration;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::wire::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// The server's answers differ.
    Failed,
    /// The fixture could not be read, or the server not reached.
    Error,
}

pub struct Case {
    pub name: String,
    pub time: Duration,
    pub verdict: Verdict,
    /// One line, and the whole report.
    pub message: String,
    pub report: String,
}

/// XML 1.0 has no way to write control characters and the two non-characters, not even as references.
fn legal(text: &str) -> String {
    text.lines()
        .map(|line| printable(line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn write(out: impl Write, cases: &[Case]) -> io::Result<()> {
    let count = |verdict| {
        cases
            .iter()
            .filter(|case| case.verdict == verdict)
            .count()
            .to_string()
    };
    let seconds = |time: Duration| format!("{:.3}", time.as_secs_f64());
    let totals = [
        ("name", "runetap replay".to_owned()),
        ("tests", cases.len().to_string()),
        ("failures", count(Verdict::Failed)),
        ("errors", count(Verdict::Error)),
        ("time", seconds(cases.iter().map(|case| case.time).sum())),
    ];
    let totals = totals.iter().map(|(name, value)| (*name, value.as_str()));
    let write_case = |xml: &mut Writer<_>, case: &Case| {
        let name = legal(&case.name);
        let time = seconds(case.time);
        let message = legal(&case.message);
        let attributes = [
            ("classname", "runetap.replay"),
            ("name", name.as_str()),
            ("time", time.as_str()),
        ];
        let inside = |xml: &mut Writer<_>| {
            let element = match case.verdict {
                Verdict::Passed => xml.create_element("system-out"),
                Verdict::Failed => xml
                    .create_element("failure")
                    .with_attribute(("message", message.as_str())),
                Verdict::Error => xml
                    .create_element("error")
                    .with_attribute(("message", message.as_str())),
            };
            element
                .write_text_content(BytesText::new(&legal(&case.report)))
                .map(drop)
        };
        xml.create_element("testcase")
            .with_attributes(attributes)
            .write_inner_content(inside)
            .map(drop)
    };
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites")
        .with_attributes(totals.clone())
        .write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals);
            suite
                .write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case)))
                .map(drop)
        })?;
    writeln!(xml.get_mut())
}

//! The module's functions, run natively. `tests/idoc.rs` in the repository's root runs them in a server.

mod converting;
mod defining;
mod encodings;
mod mutations;
mod splitting;

use std::fmt::Debug;

use tidegate_guest::{Result, testing::Host};

use crate::{Guest, Module};

const XSD: &str = include_str!("../../../../tests/fixtures/idoc/ZSHIP01.xsd");
const WSDL: &str = include_str!("../../../../tests/fixtures/idoc/ZSHIP01.wsdl");
const WE60: &str = include_str!("../../../../tests/fixtures/idoc/ZSHIP01.we60");
const FLAT: &str = include_str!("../../../../tests/fixtures/idoc/shipments.idoc");
const XML: &str = include_str!("../../../../tests/fixtures/idoc/shipments.xml");

struct Tenant(Host);

impl Tenant {
    fn with(definition: &str) -> Self {
        let mut tenant = Self(Host::new());
        tenant.call(Module::define, definition).unwrap();
        tenant
    }

    fn call<T>(&mut self, function: fn(Vec<u8>) -> Result<T>, document: &str) -> Result<T> {
        self.0.run(|| function(document.into()))
    }

    fn xml(&mut self, document: &str) -> Result<String> {
        self.call(Module::to_xml, document)
    }

    fn flat(&mut self, document: &str) -> Result<String> {
        self.call(Module::to_flat, document)
    }

    fn json(&mut self, document: &str) -> Result<String> {
        self.call(Module::to_json, document)
    }

    /// The WIT of a type, once the toolchain's parser has taken it.
    fn wit(&mut self, name: &str) -> String {
        let wit = self.0.run(|| Module::to_wit(name.into())).unwrap();
        let parsed = wit_parser::Resolve::default().push_str("idoc.wit", &format!("package a:b;\n{wit}"));
        assert!(parsed.is_ok(), "{parsed:?}\n{wit}");
        wit
    }
}

#[track_caller]
fn assert_fails<T: Debug, E: ToString>(outcome: Result<T, E>, words: &str) {
    let error = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(error.contains(words), "{words:?} is not in {error:?}");
}

/// `text` with the first `old` replaced, which must be there.
#[track_caller]
fn edit(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old:?} is not there");
    text.replacen(old, new, 1)
}

/// The flat fixture with every record at its full width, and `line_end` after it.
fn full_width(line_end: &str) -> String {
    let width = |line: &str| if line.starts_with("EDI_DC40") { 524 } else { 1063 };
    FLAT.lines().map(|line| format!("{line:0$}{line_end}", width(line))).collect()
}

/// The flat fixture as different systems and editors save it.
fn flat_variants() -> Vec<String> {
    vec![
        FLAT.replace('\n', "\r\n"),
        FLAT.replace('\n', "\r"),
        FLAT.trim_end().into(),
        format!("\u{feff}\n  \n{}\x1a", FLAT.replace('\n', "\n\t\r\n")),
        FLAT.replace("EDI_DC40", "\u{feff}EDI_DC40"),
        full_width("\r\n"),
        full_width(""),
        full_width("").trim_end().to_owned() + "\n",
    ]
}

fn xml_variants() -> Vec<String> {
    let (_, bare) = XML.split_once('\n').unwrap();
    let envelope = r#"<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Header><To>x</To></s:Header>"#;
    vec![
        format!("\u{feff}\r\n{}", XML.replace('\n', "\r\n\r\n")),
        XML.lines().map(str::trim).collect(),
        XML.replace("SEGMENT=\"1\"", " SEGMENT='1' ").replace("</CITY>", "   </CITY><!-- note -->"),
        edit(XML, "Crème &amp; &lt;sucre&gt;", "Cr&#232;me <![CDATA[& <sucre>]]>"),
        format!("{envelope}<s:Body>{bare}</s:Body></s:Envelope>"),
    ]
}

//! `document/idoc.rs`: finding IDocs and their identity with no definition.

use super::*;
use crate::idoc::{is_idoc, split};

#[test]
fn an_idoc_has_the_same_text_however_it_was_saved() {
    for (clean, variants) in [(FLAT, flat_variants()), (XML, xml_variants())] {
        let idocs = split(clean).unwrap();
        assert_eq!(idocs.len(), 2);
        assert_eq!(split(&idocs[1].text).unwrap(), idocs[1..]);
        for variant in variants {
            assert!(is_idoc(&variant), "{variant}");
            assert_eq!(split(&variant).unwrap(), idocs, "{variant}");
        }
    }
    assert_eq!(Tenant::with(XSD).call(Module::split, FLAT).unwrap().concat(), FLAT);
}

#[test]
fn an_idoc_is_known_by_its_sender_and_number_in_both_formats() {
    let identity = |text: &str| split(text).unwrap()[0].identity();
    assert_eq!(identity(FLAT).unwrap(), "100:SAPDEV:LS:DEVCLNT100:4711");
    assert_eq!(identity(&edit(XML, "0000000000004711", "4711")), identity(FLAT));
    assert_ne!(identity(&edit(XML, "SAPDEV", "SAPDEV:LS")), identity(&edit(XML, "DEVCLNT100", "LS:DEVCLNT100")));
    assert_eq!(identity(&edit(FLAT, "4711", "0000")), None);
    assert_eq!(identity("EDI_DC40"), None);
}

#[test]
fn an_idoc_out_of_an_envelope_keeps_its_namespaces() {
    let idoc = "<n:A><IDOC><EDI_DC40></EDI_DC40></IDOC></n:A>";
    let idocs = split(&format!("<Envelope xmlns:n='urn:n'><Body>{idoc}</Body></Envelope>")).unwrap();
    assert!(idocs[0].text.contains(&edit(idoc, "<n:A>", "<n:A xmlns:n=\"urn:n\">")), "{}", idocs[0].text);
}

#[test]
fn other_documents_are_not_taken_for_idocs() {
    for text in ["", "EDI", "{\"EDI_DC40\": {}}", "<Order><Line/></Order>", "<Order><IDOC>1</IDOC></Order>"] {
        assert!(!is_idoc(text), "{text}");
        assert!(split(text).is_err(), "{text}");
    }
}

#[test]
fn a_file_that_is_damaged_or_past_a_limit_is_refused_whole() {
    for (text, words) in [
        (FLAT[FLAT.find('\n').unwrap()..].into(), "line 2: an IDoc starts with the control record EDI_DC40"),
        (edit(FLAT, "Besan", "Besan\n"), "line 3: a data record starts with its segment's name"),
        (edit(FLAT, "Besan", &"x".repeat(1000)), "line 2: segment Z2HEAD002 is longer than 1063 characters"),
        (XML[..XML.rfind("</IDOC>").unwrap()].into(), "ends before its elements are closed"),
        (edit(FLAT, "080000", "080000 Besançon"), "line 1, record 2: the record before is too long"),
        (XML.repeat(2), "one root that holds only IDOC elements"),
        (edit(XML, "Besan", "&secret;"), "the entity \"secret\" is not one of XML's own"),
        (edit(XML, "Besançon", &"<a>".repeat(300)), "nested more than 256 deep"),
        (edit(XML, "<ZSHIP01>", &format!("<ZSHIP01 a='{}'>", "x".repeat(2000))), "longer than 1024 bytes"),
        ("EDI_DC40\n".repeat(100_001), "more than 100000 IDocs"),
    ] {
        assert_fails(split(&text), words);
    }
}

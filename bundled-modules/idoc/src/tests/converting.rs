//! Conversions between flat files, XML and JSON, and what they refuse.

use serde_json::{Value, json};

use super::*;

#[test]
fn every_format_of_definition_reads_a_flat_file_as_its_xml() {
    for definition in [XSD, WSDL, WE60] {
        let mut tenant = Tenant::with(definition);
        let xml = tenant.xml(FLAT).unwrap();
        assert_eq!(crate::idoc::split(&xml), crate::idoc::split(XML));
        assert_eq!(tenant.xml(XML).unwrap(), xml);
    }
}

#[test]
fn a_flat_file_gets_its_numbers_parents_and_levels() {
    assert_eq!(Tenant::with(WE60).flat(XML).unwrap(), FLAT);
    let by_schema = Tenant::with(XSD).flat(XML).unwrap();
    assert_eq!(by_schema.lines().nth(4).unwrap(), format!("{:30}100{:016}00000400000303S1", "Z1SERIAL", 4711));
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let mut tenant = Tenant::with(WE60);
    let unicode = FLAT.replace("EDI_DC40  ", "EDI_DC40_U");
    let with_empty_fields = edit(XML, "<CITY>", "<NEWER/><OTHER>\n</OTHER><CITY>");
    for variant in [flat_variants(), xml_variants(), vec![unicode, with_empty_fields]].concat() {
        assert_eq!(tenant.flat(&variant).unwrap(), FLAT, "{variant}");
    }
}

#[test]
fn the_definition_gives_the_nesting_where_the_numbers_are_blank() {
    let blanked = |line: &str| match line.starts_with("EDI_DC40") {
        true => format!("{line}\n"),
        false => format!("{:63}{}\n", &line[..30], &line[63..]),
    };
    assert_eq!(Tenant::with(WE60).flat(&FLAT.lines().map(blanked).collect::<String>()).unwrap(), FLAT);
}

#[test]
fn psgnum_names_the_parent_even_if_another_could_be() {
    let lines: Vec<_> = FLAT.lines().collect();
    let late_batch = edit(lines[3], "00000300000203B-1", "00000900000203B-2");
    let text = [&lines[..8], &[&*late_batch]].concat().join("\n");
    let idoc: Value = serde_json::from_str(&Tenant::with(WE60).json(&text).unwrap()).unwrap();
    assert_eq!(idoc["Z1ITEM"][0]["Z1BATCH"][1]["CHARG"], "B-2");
    assert_eq!(idoc["Z1ITEM"][1]["Z1BATCH"], json!([]));
}

#[test]
fn a_psgnum_of_zero_means_the_top_level_if_the_segment_can_be_there() {
    let end = r#"<xsd:element name="Z1END" type="tns:ZSHIP01.Z1END"/>"#;
    let mut tenant =
        Tenant::with(&edit(WSDL, "<xsd:element name=\"POSNR\"", &format!("{end}<xsd:element name='POSNR'")));
    let expected = tenant.xml(XML).unwrap();
    assert_eq!(tenant.xml(FLAT).unwrap(), expected);
    assert_eq!(tenant.xml(&edit(FLAT, "00000400000304", "00000400000004")).unwrap(), expected);
}

#[test]
fn json_is_an_object_for_one_idoc_and_an_array_for_several() {
    let mut tenant = Tenant::with(WE60);
    let both: Value = serde_json::from_str(&tenant.json(FLAT).unwrap()).unwrap();
    let item = json!({"POSNR": "000010", "LINE_1": "緑茶 \"特上\"", "QUANTITY": "7", "Z1BATCH": []});
    assert_eq!(both[1]["Z1ITEM"], json!([item]));
    assert_eq!(both[0]["Z1ITEM"][0]["ACME_E1TRACK"], json!({"ACME_CODE": "1Z999", "CARRIER": "UPS"}));
    assert_eq!((&both[0]["Z1END"], both[1].get("Z1END")), (&json!({}), None));
    let second = tenant.json(&FLAT[FLAT.rfind("EDI_DC40").unwrap()..]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&second).unwrap(), both[1]);
    assert_eq!(tenant.flat(&both.to_string()).unwrap(), FLAT);
}

#[test]
fn json_may_have_any_case_and_order_and_nulls_and_numbers() {
    let json = r#"{"z1item": [{"quantity": 1.50, "line1": "x", "acme_e1track": null}], "z1end": {"unused": null},
        "z1head": {"type": "LF"}, "edi_dc40": {"idoctyp": "ZSHIP01"}}"#;
    let xml = Tenant::with(XSD).xml(json).unwrap();
    let segments =
        "<TYPE>LF</TYPE></Z1HEAD>\n<Z1ITEM SEGMENT=\"1\"><LINE_1>x</LINE_1><QUANTITY>1.50</QUANTITY></Z1ITEM>";
    assert!(xml.contains(segments), "{xml}");
}

#[test]
fn what_xml_holds_beyond_the_definition_is_kept_in_xml_and_json() {
    let newer = edit(XML, "<CITY>", "<ZONE>EU</ZONE><Z1NEW SEGMENT=\"1\"><A>1</A></Z1NEW><CITY>");
    let mut tenant = Tenant::with(XSD);
    assert!(tenant.xml(&newer).unwrap().contains("<ZONE>EU</ZONE>"));
    let json: Value = serde_json::from_str(&tenant.json(&newer).unwrap()).unwrap();
    assert_eq!((&json[0]["Z1HEAD"]["ZONE"], &json[0]["Z1HEAD"]["Z1NEW"]), (&json!("EU"), &json!([{"A": "1"}])));
    let undefined: Value = serde_json::from_str(&tenant.json(&XML.replace("ZSHIP01", "ZOTHER")).unwrap()).unwrap();
    assert_eq!(undefined[1]["Z1HEAD"], json!([{"SHIPMENT": "80002", "CITY": "東京"}]));
}

#[test]
fn a_bad_flat_file_is_refused_with_its_record_and_field() {
    let mut tenant = Tenant::with(WE60);
    for (old, new, words) in [
        (
            "1Z999       UPS",
            "1Z999       UPS x",
            "line 7: segment /ACME/E1TRACK: \"x\" stands past its last field, CARRIER",
        ),
        ("Z2BATCH", "Z2OTHER", "line 4: segment Z2OTHER: ZSHIP01 has no such segment"),
        ("ZSHIP01", "ZSHIP02", "line 1: the IDoc type ZSHIP02 is not defined"),
        ("ZSHIP01", "       ", "line 1: segment EDI_DC40, field IDOCTYP: it is blank"),
        ("00000400000304", "00000400000104", "line 5: segment Z1SERIAL, field PSGNUM: it names Z1HEAD"),
        ("00000400000304", "00000400007704", "field PSGNUM: it follows no segment 77"),
        ("00000400000304", "0000x400000304", "field SEGNUM: \"0000x4\" is not a number"),
        ("4711000004", "4799000004", "line 5: segment Z1SERIAL, field DOCNUM"),
        ("Z2HEAD002  ", "Z2SERIAL001", "line 2: segment Z1SERIAL: it does not follow the segment that is its parent"),
        ("Besan", "Bes\0n", "IDoc 1, line 2: segment Z1HEAD, field CITY: XML cannot carry '\\0'"),
    ] {
        assert_fails(tenant.xml(&edit(FLAT, old, new)), words);
    }
    assert_fails(tenant.xml(&edit(&full_width(""), "Z2BATCH", "Z2OTHER")), "line 1, record 4: segment Z2OTHER");
    for empty in ["", "\n", "<ZSHIP01/>", "[]"] {
        assert_fails(tenant.xml(empty), "holds no IDoc");
    }
}

#[test]
fn what_does_not_fit_a_flat_file_is_refused_with_its_place() {
    let mut tenant = Tenant::with(XSD);
    for (old, new, words) in [
        (
            "東京",
            &*"東".repeat(21),
            "IDoc 2, line 61, column 25: segment Z1HEAD, field CITY: its 21 characters do not fit in 20",
        ),
        ("DEVCLNT100", "DEVCLNT1000", "segment EDI_DC40, field SNDPRN: its 11 characters"),
        ("<CITY>", "<ZONE>EU</ZONE><CITY>", "field ZONE: the definition of ZSHIP01 has no such field"),
        ("<CITY>", "<Z1END SEGMENT='1'/><CITY>", "segment Z1END: ZSHIP01 has no such segment at this place"),
        ("<CITY>", "<CITY>x</CITY><CITY>", "field CITY: it is given twice"),
        ("Besan", "Bes\nn", "field CITY: a flat file cannot carry a line break"),
        ("<CITY>", "stray<CITY>", "the text \"stray\" stands where only elements belong"),
        ("</IDOC>", "<A>1</A></IDOC>", "field A: it stands outside any segment"),
        ("</IDOC>", "<EDI_DC40 SEGMENT='1'/></IDOC>", "exactly one control record"),
    ] {
        assert_fails(tenant.flat(&edit(XML, old, new)), words);
    }
}

#[test]
fn what_json_or_one_xml_document_cannot_hold_is_refused() {
    let mut tenant = Tenant::with(XSD);
    assert_fails(
        tenant.json(&edit(XML, "</IDOC>", "<Z1END SEGMENT='1'/></IDOC>")),
        "Z1END: the definition allows it only once",
    );
    tenant.call(Module::define, &XSD.replace("ZSHIP01", "ZSHIP02")).unwrap();
    let mixed = edit(FLAT, "ZSHIP01", "ZSHIP02");
    assert_fails(tenant.xml(&mixed), "IDoc 2, line 10: segment EDI_DC40: ZSHIP01 follows ZSHIP02");
    assert_eq!(tenant.flat(&mixed).unwrap().lines().count(), FLAT.lines().count());
    let json = tenant.json(FLAT).unwrap();
    for (old, new, words) in [
        ("\"CITY\"", "\"TOWN\"", "segment Z1HEAD, field TOWN: the definition has no such field"),
        ("\"CITY\"", "\"type\"", "field type: it is given twice"),
        ("\"LF\"", "true", "field TYPE: it is not a string or a number"),
        ("\"Z1END\":{}", "\"Z1END\":7", "segment Z1END: it is not an object"),
        ("}]", "}", "the JSON is malformed"),
    ] {
        assert_fails(tenant.flat(&edit(&json, old, new)), words);
    }
}

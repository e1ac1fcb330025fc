//! Importing definitions, and the WIT that they give.

use super::*;
use crate::names::segment_types;

/// A schema of the type ZTEST, with `members` inside IDOC and `globals` beside the root.
fn schema(members: &str, globals: &str) -> String {
    let idoc = complex("IDOC", members);
    format!("<schema>{}{globals}</schema>", complex("ZTEST", &idoc))
}

fn complex(name: &str, members: &str) -> String {
    format!("<element name='{name}'><complexType><sequence>{members}</sequence></complexType></element>")
}

fn field(name: &str, facets: &str) -> String {
    format!("<element name='{name}'><simpleType><restriction>{facets}</restriction></simpleType></element>")
}

fn data_of(segment: &str, fields: &str) -> String {
    format!("<ZTEST><IDOC><EDI_DC40 SEGMENT='1'/><{segment} SEGMENT='1'>{fields}</{segment}></IDOC></ZTEST>")
}

#[test]
fn the_three_formats_give_the_same_types_however_they_were_saved() {
    let wit = Tenant::with(XSD).wit("ZSHIP01");
    for line in ["%type: option<string>,", "line1: option<string>,", "z1item: list<z1item>,", "z1end: option<z1end>,"] {
        assert!(wit.contains(line), "{line} is not in {wit}");
    }
    for definition in [XSD, WSDL, WE60] {
        assert_eq!(Tenant::with(definition).wit("zship01"), wit);
        let saved = format!("\u{feff}\r\n{}", definition.replace('\n', " \r\n\r\n"));
        assert_eq!(Tenant::with(&saved).wit("ZSHIP01"), wit);
        assert_eq!(Tenant::with(&definition.replace('\n', "\r")).wit("ZSHIP01"), wit);
    }
}

#[test]
fn an_extension_is_found_by_cimtyp_and_leaves_its_basic_type_alone() {
    let mut tenant = Tenant::with(XSD);
    let extension = edit(XSD, "fixed=\"\"", "fixed=\"/ACME/SHIP\"").replace("Z1END", "Z1MORE");
    tenant.call(Module::define, &extension).unwrap();
    let types = tenant.0.run(Module::types).unwrap();
    let listed: Vec<_> = types.iter().map(|it| (&*it.name, &*it.basic_type, it.segments)).collect();
    assert_eq!(listed, [("/ACME/SHIP", "ZSHIP01", 6), ("ZSHIP01", "ZSHIP01", 6)]);

    let by_root = "<_-ACME_-SHIP><IDOC><EDI_DC40 SEGMENT='1'/><Z1MORE SEGMENT='1'/></IDOC></_-ACME_-SHIP>";
    let flat = tenant.flat(by_root).unwrap();
    assert!(flat.starts_with(&format!("{:39}{:30}/ACME/SHIP\nZ1MORE", "EDI_DC40", "ZSHIP01")), "{flat}");
    assert!(tenant.xml(&flat).unwrap().ends_with("</Z1MORE>\n</IDOC>\n</_-ACME_-SHIP>\n"));
    assert_fails(tenant.xml(&edit(&flat, "/ACME/SHIP", "")), "ZSHIP01 has no such segment");
    assert_fails(tenant.xml(&edit(&flat, "/ACME/SHIP", "ZNONE")), "ZNONE is not defined");
}

#[test]
fn a_versioned_segment_name_leads_to_its_type() {
    for (flat, segment_type) in [
        ("E2EDK01005", "E1EDK01"),
        ("E2EDK14", "E1EDK14"),
        ("E2BP1011_ADDRESS000", "E1BP1011_ADDRESS"),
        ("E2BP101", "E1BP101"),
        ("ZITEM002", "ZITEM"),
        ("/ACME/E2ITEM001", "_-ACME_-E1ITEM"),
    ] {
        assert!(segment_types(flat).contains(&segment_type.into()), "{flat}");
    }
}

#[test]
fn awkward_names_give_valid_wit_and_survive_json() {
    let names = ["A_1", "A1", "A__1_", "_--31ST", "_", "RECORD", "ERROR_CONTEXT", "U8", "_-X_-Y", "X_Y"];
    let fields: String = names.map(|name| field(name, "<maxLength value='2'/>")).concat();
    let segments = [complex("ZTEST", &(fields + &complex("LIST", ""))), complex("LIST", ""), complex("EDIDC40", "")];
    let mut tenant = Tenant::with(&schema(&segments.concat(), ""));
    assert!(tenant.wit("ZTEST").contains("a1-x2: option<string>"));
    let values: String = names.iter().enumerate().map(|(index, name)| format!("<{name}>{index}</{name}>")).collect();
    let flat = tenant.flat(&data_of("ZTEST", &values)).unwrap();
    assert!(flat.ends_with("010 1 2 3 4 5 6 7 8 9\n"), "{flat}");
    let json = tenant.json(&flat).unwrap();
    assert!(tenant.xml(&json).unwrap().contains(&values), "{json}");
}

#[test]
fn a_length_may_come_from_a_base_type_a_reference_or_a_list_of_values() {
    let listed = field("B", "<enumeration value='1'/><enumeration value='123'/>");
    let members = format!("<element ref='t:A'/>{listed}<element name='C' type='t:code'/>");
    let globals = "<element name='A' type='code'/><simpleType name='code'><restriction base='two'/></simpleType>\
        <simpleType name='two'><restriction><length value='2'/></restriction></simpleType>";
    let mut tenant = Tenant::with(&schema(&complex("S", &members), globals));
    assert!(tenant.0.log().concat().contains("element \"B\" has no maxLength: taking 3"));
    assert!(tenant.flat(&data_of("S", "<C>c</C><A>a</A><B>b</B>")).unwrap().ends_with("01a b  c\n"));
}

#[test]
fn the_positions_of_a_parser_export_may_leave_a_gap() {
    let mut tenant = Tenant::with(&edit(WE60, "CHARACTER_FIRST     000076", "CHARACTER_FIRST     000078"));
    assert!(tenant.flat(XML).unwrap().contains("LF  Besançon"));
    assert_fails(tenant.xml(FLAT), "field CITY: there is data before it that belongs to no field");
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    let endless = "<complexType name='t'><sequence><element name='S' type='t'/></sequence></complexType>";
    let doubling = |level: usize| {
        let next = level + 1;
        let members = format!("<element name='A' type='t{next}'/><element name='B' type='t{next}'/>");
        format!("<complexType name='t{level}'><sequence>{members}</sequence></complexType>")
    };
    let bomb = (0..28).map(doubling).collect::<String>() + "<complexType name='t28'/>";
    let mut tenant = Tenant::with(XSD);
    for (definition, words) in [
        ("hello".into(), "neither XML"),
        (XML.into(), "whose root is \"ZSHIP01\", is not an XSD"),
        (schema("", ""), "has 0 segments"),
        (schema("<element name='S' type='t'/>", endless), "nested more than 30 deep"),
        (schema("<element name='S' type='t0'/>", &bomb), "expand to more than"),
        (schema(&complex("S", &field("A", "")), ""), "segment \"S\", element \"A\": it has no maxLength"),
        (schema(&complex("S", "<choice/>"), ""), "\"choice\" has no place"),
        (edit(XSD, "value=\"20\"", "value=\"989\""), "segment Z1HEAD: field CITY has no length, or ends past"),
        (edit(XSD, "\"CITY\"", "\"TYPE\""), "TYPE is listed twice"),
        (edit(XSD, "\"CITY\"", "\"CI TY\""), "\"CI TY\" is not a name"),
        (edit(WE60, "FIRST     000076", "FIRST     000075"), "\"CITY\" needs a CHARACTER_FIRST of 76 or more"),
        (edit(WE60, "END_SEGMENT\n", "\n"), "\"BEGIN_GROUP\" comes before END_SEGMENT"),
        (edit(WE60, "END_GROUP", "END_IDOC"), "stands where END_GROUP belongs"),
        (edit(WE60, "0000009999", "many"), "line 52: LOOPMAX is \"many\""),
        (WE60[..WE60.find("END_IDOC").unwrap()].into(), "ends before END_IDOC"),
    ] {
        assert_fails(tenant.call(Module::define, &definition), words);
    }
}

#[test]
fn a_row_that_another_module_overwrote_is_named() {
    let mut tenant = Tenant::with(XSD);
    tenant.0.put(&tidegate_guest::Table::new("idoc.definitions"), "ZSHIP01", &7);
    assert_fails(tenant.xml(FLAT), "the row ZSHIP01 of the table idoc.definitions is not a definition");
}

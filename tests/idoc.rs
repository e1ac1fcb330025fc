//! The bundled `idoc` module in a server: definitions, conversions, encodings and typed functions.
//! The module's own tests, in `bundled-modules/idoc`, cover the details of each format.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Api, Server, repository, short::*};

const DEFINITIONS: [&str; 3] = ["xsd", "wsdl", "we60"];
/// In SAP's demo IDocs, the first two are too long for a flat file and the last is newer than the schema.
const UNFIT_FIELDS: [&str; 3] = ["SNDPRN", "RCVPRN", "IDTNR_LONG"];

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/idoc")
}

fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}

fn send(api: &Api, function: &str, body: impl AsRef<[u8]>) -> Answer {
    let request = api.request(Method::POST, &format!("call/idoc.{function}?wait=100s"));
    Answer::of(request.header("content-type", "application/octet-stream").body(body.as_ref().to_vec()))
}

#[track_caller]
fn result(api: &Api, function: &str, body: impl AsRef<[u8]>) -> Value {
    send(api, function, body).expect(200)["results"][0].take()
}

#[track_caller]
fn text(api: &Api, function: &str, body: impl AsRef<[u8]>) -> String {
    result(api, function, body).as_str().unwrap().into()
}

#[track_caller]
fn to_json(api: &Api, document: &str) -> Value {
    serde_json::from_str(&text(api, "to-json", document)).unwrap()
}

/// A server that knows ZSHIP01 with its versioned segment names.
fn shipping() -> Server {
    let server = Server::start();
    result(&server, "define", fixture("ZSHIP01.we60"));
    server
}

/// The starts and ends of the segments of IDoc-XML, and its fields that are not blank, in order.
fn contents(xml: &str) -> Vec<String> {
    let (mut found, mut open) = (Vec::new(), Vec::new());
    for (tag, text) in xml.split('<').filter_map(|piece| piece.split_once('>')) {
        if let Some((name, _)) = tag.split_once(" SEGMENT=") {
            open.push(format!("/{name}"));
            found.push(name.into());
        } else if let Some(end) = open.pop_if(|end| end == tag) {
            found.push(end);
        } else if !text.trim().is_empty() {
            found.push(format!("{tag}={}", quick_xml::escape::unescape(text.trim_end()).unwrap()));
        }
    }
    found
}

/// Uploads the module `typed`, whose `echo` takes the generated record of an IDoc type and returns it.
fn upload_typed_echo(api: &Api, wit: &str) {
    let name = wit.split_once("interface ").unwrap().1.split_once(' ').unwrap().0;
    let world = format!("world typed {{ use {name}.{{{name}}}; export echo: func(idoc: {name}) -> {name}; }}");
    let mut resolve = wit_component::metadata::Bindgen::default().resolve;
    let package = resolve.push_source("typed.wit", &format!("package test:typed;\n{wit}\n{world}")).unwrap();
    let world = resolve.select_world(&[package], Some("typed")).unwrap();
    // So large a record is passed and returned by its address.
    let mut module = wat::parse_str(
        r#"(module
            (memory (export "memory") 64)
            (global $free (mut i32) (i32.const 8))
            (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
                (global.get $free)
                (i32.add (global.get $free) (i32.add (local.get $size) (i32.const 7)))
                (global.set $free (i32.and (i32.const -8))))
            (func (export "echo") (param i32) (result i32) (local.get 0)))"#,
    )
    .unwrap();
    wit_component::embed_component_metadata(&mut module, &resolve, world, wit_component::StringEncoding::UTF8).unwrap();
    api.upload_bytes("typed", module).expect(200);
}

#[test]
fn each_format_of_definition_converts_both_ways_and_only_in_its_tenant() {
    let server = Server::start();
    let (flat, xml) = (fixture("shipments.idoc"), fixture("shipments.xml"));
    for format in DEFINITIONS {
        let api = tenant(&server, format, json!({}));
        send(&api, "to-xml", &flat).refused(424, "unit_failed", "line 1: the IDoc type ZSHIP01 is not defined");
        let defined = result(&api, "define", fixture(&format!("ZSHIP01.{format}")));
        assert_eq!(defined, json!([{"name": "ZSHIP01", "basic_type": "ZSHIP01", "segments": 6}]));
        assert_eq!(api.call("idoc.types", json!({})), defined);
        assert_eq!(contents(&text(&api, "to-xml", &flat)), contents(&xml), "{format}");
        assert_eq!(contents(&text(&api, "to-xml", text(&api, "to-flat", &xml))), contents(&xml), "{format}");
    }
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let server = shipping();
    let (flat, parts) = (fixture("shipments.idoc"), |file: &[u8]| result(&server, "split", file));
    for clean in [fixture("shipments.idoc"), fixture("shipments.xml")] {
        let utf16 = format!("\u{feff}{}", clean.replace("UTF-8", "UTF-16"));
        for saved in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
            format!("\n{}", clean.replace('\n', "  \n\n")).into_bytes(),
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ] {
            assert_eq!(text(&server, "to-flat", &saved), flat);
            assert_eq!(parts(&saved), parts(clean.as_bytes()));
        }
    }
}

#[test]
fn another_encoding_is_named_by_the_declaration_or_the_setting() {
    let server = shipping();
    let flat = fixture("shipments.idoc");
    let parts = result(&server, "split", &flat);
    let xml = fixture("shipments.xml").replace("UTF-8", "GB18030");
    for (part, encoding) in [(&parts[0], encoding_rs::WINDOWS_1252), (&parts[1], encoding_rs::SHIFT_JIS)] {
        let saved = encoding.encode(part.as_str().unwrap()).0;
        server.patch("modules/idoc", json!({"env": {"ENCODING": null}})).expect(200);
        send(&server, "to-xml", &saved).refused(424, "unit_failed", "line 2: the byte at offset");
        server.patch("modules/idoc", json!({"env": {"ENCODING": encoding.name()}})).expect(200);
        assert_eq!(text(&server, "to-flat", &saved), *part);
        assert_eq!(text(&server, "to-flat", encoding_rs::GB18030.encode(&xml).0), flat);
    }
}

#[test]
fn a_typed_function_receives_an_idoc_and_its_result_converts_back() {
    let server = shipping();
    upload_typed_echo(&server, &text(&server, "to-wit", "ZSHIP01"));
    let parts = result(&server, "split", fixture("shipments.idoc"));
    let first = parts[0].as_str().unwrap();
    let echoed = server.call("typed.echo", json!({"idoc": to_json(&server, first)}));
    assert_eq!(echoed["z1head"], json!({"shipment": "80001", "type": "LF", "city": "Besançon"}));
    assert_eq!(echoed["z1item"][0]["z1batch"][0]["z1serial"][1]["sernr"], "S2");
    assert_eq!(text(&server, "to-flat", echoed.to_string()), first);

    let newer = text(&server, "to-xml", first).replace("<CITY>", "<ZONE>EU</ZONE><CITY>");
    let call = server.post("call/typed.echo", json!({"idoc": to_json(&server, &newer)}));
    call.refused(400, "bad_arguments", "z1head: unknown field `ZONE`");
}

#[test]
fn a_file_of_30_megabytes_converts_within_the_default_limits() {
    let server = shipping();
    let width = |line: &str| if line.starts_with("EDI_DC40") { 524 } else { 1063 };
    let two: String = fixture("shipments.idoc").lines().map(|line| format!("{line:0$}\r\n", width(line))).collect();
    let copies = 30_000_000 / two.len();
    let xml = text(&server, "to-xml", two.repeat(copies));
    assert_eq!(contents(&xml), vec![contents(&fixture("shipments.xml")); copies].concat());
}

/// Takes the project's fixtures, and the files in the folder that `TIDEGATE_IDOC_SAMPLES` names.
#[test]
fn sample_files_convert_and_survive_the_round_trip_where_they_fit() {
    let server = Server::start();
    for folder in [fixtures()].into_iter().chain(std::env::var_os("TIDEGATE_IDOC_SAMPLES").map(PathBuf::from)) {
        for definition in files(&folder, &DEFINITIONS) {
            for defined in result(&server, "define", definition).as_array().unwrap() {
                every_field_survives(&server, defined["name"].as_str().unwrap());
            }
        }
        for document in files(&folder, &["xml"]) {
            survives_where_it_fits(&server, String::from_utf8(document).unwrap());
        }
    }
}

fn files(folder: &Path, extensions: &[&str]) -> Vec<Vec<u8>> {
    let is_wanted = |path: &PathBuf| {
        path.extension().is_some_and(|own| extensions.iter().any(|wanted| own.eq_ignore_ascii_case(wanted)))
    };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_wanted);
    let files: Vec<_> = paths.map(|path| fs::read(path).unwrap()).collect();
    assert!(!files.is_empty(), "{} has no {extensions:?}", folder.display());
    files
}

/// Sends an IDoc with every segment and field of its type through flat, XML, JSON and a typed function.
fn every_field_survives(api: &Api, idoc_type: &str) {
    fn filled(wit: &str, record: &str) -> Value {
        let body = wit.split_once(&format!("record {record} {{")).unwrap().1.split_once('}').unwrap().0;
        let members = body.lines().filter_map(|line| line.trim().strip_suffix(',')?.split_once(": "));
        let member = |(index, (name, kind)): (usize, (&str, &str))| {
            let value = match kind.trim_end_matches('>').split_once('<') {
                _ if name == "unused" => Value::Null,
                Some((_, "string")) => json!(["ä", "b", "字", "7", "&"][index % 5]),
                Some(("list", inner)) => json!([filled(wit, inner)]),
                Some((_, inner)) => filled(wit, inner),
                None => Value::Null,
            };
            (name.trim_start_matches('%').replace('-', "_"), value)
        };
        members.enumerate().map(member).collect()
    }
    let wit = text(api, "to-wit", idoc_type);
    upload_typed_echo(api, &wit);
    let mut idoc = filled(&wit, &idoc_type.to_lowercase().replace('_', "-"));
    idoc["edi_dc40"] = json!({"idoctyp": idoc_type});
    let xml = text(api, "to-xml", text(api, "to-flat", idoc.to_string()));
    let echoed = api.call("typed.echo", json!({"idoc": to_json(api, &xml)}));
    assert_eq!(with(echoed, "edi_dc40", ()), with(idoc, "edi_dc40", ()));
}

/// Takes out the fields that `to-flat` names. One that it cut or dropped unnamed would then fail the comparison.
fn survives_where_it_fits(api: &Api, mut xml: String) {
    assert_eq!(contents(&text(api, "to-xml", &xml)), contents(&xml));
    let json = to_json(api, &xml);
    assert_eq!(count_strings(&json), contents(&xml).iter().filter(|item| item.contains('=')).count());
    if send(api, "to-flat", &xml).text.contains("is not defined") {
        result(api, "define", schema_of(&json));
    }
    let refusal = send(api, "to-flat", &xml).body["detail"].as_str().unwrap_or_default().to_owned();
    for field in refusal.split(", field ").skip(1).map(|rest| rest.split_once(':').unwrap().0) {
        assert!(UNFIT_FIELDS.contains(&field), "{refusal}");
        let (start, end) = (format!("<{field}>"), format!("</{field}>"));
        xml.replace_range(xml.find(&start).unwrap()..xml.find(&end).unwrap() + end.len(), "");
    }
    let flat = text(api, "to-flat", &xml);
    assert_eq!(in_any_field_order(&text(api, "to-xml", &flat)), in_any_field_order(&xml));
    assert_eq!(to_json(api, &flat), to_json(api, &xml));
}

fn in_any_field_order(xml: &str) -> Vec<String> {
    let mut items = contents(xml);
    items.split_mut(|item| !item.contains('=')).for_each(<[String]>::sort);
    items
}

fn count_strings(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_strings).sum(),
        Value::Object(members) => members.values().map(count_strings).sum(),
        _ => 1,
    }
}

/// For a sample that comes with no definition: a schema whose fields are as long as their longest values.
fn schema_of(idoc: &Value) -> String {
    fn members(segments: &[&Value]) -> String {
        let mut names: Vec<&String> = segments.iter().flat_map(|it| it.as_object().unwrap().keys()).collect();
        names.sort();
        names.dedup();
        let member = |name: &&String| {
            let values = || segments.iter().map(|segment| &segment[*name]);
            match values().filter_map(Value::as_str).map(|value| value.chars().count()).max() {
                Some(length) => format!(
                    "<element name='{name}'><simpleType><restriction><maxLength value='{length}'/></restriction>\
                     </simpleType></element>"
                ),
                None => complex(name, &members(&values().filter_map(Value::as_array).flatten().collect::<Vec<_>>())),
            }
        };
        names.iter().map(member).collect()
    }
    fn complex(name: &str, inner: &str) -> String {
        format!(
            "<element name='{name}' maxOccurs='999'><complexType><sequence>{inner}</sequence></complexType></element>"
        )
    }
    let root = complex(idoc["EDI_DC40"]["IDOCTYP"].as_str().unwrap(), &complex("IDOC", &members(&[idoc])));
    format!("<schema>{root}</schema>")
}

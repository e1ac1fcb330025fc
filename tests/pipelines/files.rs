//! A pipeline's own files: mistakes in them, stylesheets, and the ways in which people save them.

use std::fs;

use serde_json::json;

use super::kit::*;
use crate::support::{Server, short::*};

#[test]
fn a_mistake_is_reported_with_its_line() {
    let server = serving("", &["probe"]);
    folder_destination(&server, "OUT");
    let good = calling("good", "probe.shout");
    for (toml, words) in [
        (format!("{good}[[step]\n"), "line 4"),
        (format!("{good}colour = 1\n"), "line 4: unknown field `colour`"),
        (format!("\norder_by = \"yaml:a\"\n{good}"), "line 2"),
        (format!("\nencoding = \"klingon\"\n{good}"), "line 2"),
        (format!("\nwatch = {{ path = \"in\" }}\n{good}"), "line 2: `watch.path` needs the absolute path"),
        (format!("\nidoc_definitions = [\"a.xsd\"]\n{good}"), "line 2: the file `a.xsd` was not uploaded"),
        (good.repeat(2), "line 5: there is a step `good` already"),
        (good.clone() + &step("a b", ""), "line 5"),
        (good.clone() + &step("none", ""), "line 5: a step needs exactly one of"),
        (good.clone() + &calling("b", "probe.nothing"), "line 6: the module `probe` has no function `nothing`"),
        (good.clone() + &calling("b", "probe.put"), "line 6: probe.put: args.key: missing parameter"),
        (good.clone() + &step("b", "function = \"probe.shout\"\nargs = { more = 1 }"), "line 6: probe.shout: args"),
        (good.clone() + &delivering("b", "NOWHERE"), "line 6: there is no destination `NOWHERE`"),
        (good.clone() + &step("b", "pipeline = \"nobody\""), "line 6: there is no pipeline `nobody`"),
        (good.clone() + &step("b", "xslt = \"a.xsl\""), "line 6: the file `a.xsl` was not uploaded"),
        (
            good.clone() + &step("b", "destination = \"OUT\"\ncommit_if = { path = \"json:/a\", one_of = [1] }"),
            "line 6: `commit_if`",
        ),
        (format!("{good}commit_if = {{ path = \"json:/a\", one_of = [] }}"), "line 4: `one_of` is empty"),
        (format!("idoc_definitions = [\"a\",\n\"a\"]\n{good}"), "line 2: name each definition once"),
        (good.clone() + &step("b", "pipeline = \"p\"\npass_on = \"input\""), "line 5: `pass_on`"),
        (String::new(), "line 1: a pipeline needs"),
    ] {
        save(&server, "p", &toml).refused(400, "bad_request", words);
    }
    assert_eq!(server.items("pipelines").len(), 0);
}

#[test]
fn a_stylesheet_that_cannot_run_is_refused_when_saved_and_a_corrected_one_serves_the_retry() {
    let server = Server::start();
    let out = folder_destination(&server, "OUT");
    let toml = step("map", "xslt = \"map.xsl\"") + &delivering("deliver", "OUT");
    let put = |body: &str| {
        let template = format!("<xsl:output method=\"text\"/>\n<xsl:template match=\"/\">{body}</xsl:template>");
        server.put("pipelines/p", json!({"toml": toml, "files": {"map.xsl": stylesheet(&template)}}))
    };
    let lacking = "<xsl:copy-of select=\"document('other.xml')\"/>";
    assert_has(&put(lacking).refused(400, "bad_request", "line 3: ")["detail"].to_string(), "document");
    server.get("pipelines/p").expect(404);

    put("<xsl:message terminate=\"yes\">not yet</xsl:message>").expect(200);
    pass(&server, "p", "t", "<a>text</a>").refused(424, "unit_failed", "not yet");
    put(lacking).expect(400);
    put("<xsl:value-of select=\"a\"/>").expect(200);
    save(&server, "p", &toml).expect(200);
    server.post("units/t/retry", json!({})).expect(200);
    server.drained();
    assert_eq!(delivered(&out), ["text"]);

    assert_eq!(server.items("tables/xslt.stylesheets").len(), 1);
    server.delete("pipelines/p").expect(200);
    assert_eq!(server.items("tables/xslt.stylesheets").len(), 0);
}

/// The ways in which an editor may have written `text`.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    let utf_16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), format!("\n\n{text}").into(), windows.into(), utf_16]
}

#[test]
fn a_pipeline_its_stylesheets_and_its_documents_mean_the_same_however_they_are_saved() {
    let server = Server::start();
    let (out, folder) = (folder_destination(&server, "OUT"), server.folder.path().join("my files"));
    fs::create_dir_all(folder.join("xsl/parts")).unwrap();
    let toml = "order_by = \"xml:/a\"\nvars = { city = \"Köln\", plant = 1000 }\n".to_owned()
        + &step("map", "xslt = \"xsl/main.xsl\"\nargs = { city = \"東京\" }")
        + &delivering("deliver", "OUT");
    let main = stylesheet(
        "<xsl:include href=\"parts/rule.xsl\"/>\n<xsl:output method=\"text\"/>\n<xsl:param name=\"city\"/>\n<xsl:param name=\"plant\"/>",
    );
    let rule =
        stylesheet("<xsl:template match=\"/\">é <xsl:value-of select=\"concat($city, $plant, a)\"/></xsl:template>");
    for way in 0..4 {
        for (name, text) in
            [("p.toml", &*toml), ("xsl/main.xsl", &main), ("xsl/parts/rule.xsl", &rule), ("d.xml", "<a>Ж</a>\n")]
        {
            fs::write(folder.join(name), &as_saved(text)[way]).unwrap();
        }
        printed(server.cli().args(["pipeline", "save", "p", "my files/p.toml"]));
        printed(server.cli().args(["pipeline", "send", "p", "my files/d.xml", "--wait", "100s"]));
    }
    assert_eq!(delivered(&out), ["é 東京1000Ж"; 4]);

    fs::write(folder.join("p.toml"), "\u{feff}\r\n[[step]]\r\nname = 1\r\n").unwrap();
    assert_has(&complaint(server.cli().args(["pipeline", "save", "p", "my files/p.toml"])), "p.toml: line 3");
}

#[test]
fn the_encoding_setting_reads_documents_that_name_none() {
    let server = serving("", &["probe"]);
    let out = folder_destination(&server, "OUT");
    let steps = calling("shout", "probe.shout") + &delivering("deliver", "OUT");
    save(&server, "plain", &steps).expect(200);
    save(&server, "latin", &format!("encoding = \"windows-1252\"\n{steps}")).expect(200);
    pass(&server, "latin", "", b"caf\xe9").expect(200);
    pass(&server, "latin", "", "\u{feff}café").expect(200);
    assert_eq!(delivered(&out), ["CAFÉ", "CAFÉ"]);
    pass(&server, "plain", "", b"caf\xe9").refused(424, "unit_failed", "UTF-8");
}

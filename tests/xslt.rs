//! The bundled `xslt` module, held against the real `xsltproc`. Outputs are compared byte for byte, with no
//! normalisation. The stylesheets ask for UTF-8, since the module always declares it.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::support::{Server, repository, short::*};

/// The files in `parts` come after the entries.
const ENTRIES: usize = 6;
const FILES: [&str; 9] = [
    "building.xsl",
    "identity.xsl",
    "modules.xsl",
    "rules.xsl",
    "sorting.xsl",
    "variables.xsl",
    "parts/base.xsl",
    "parts/upper.xsl",
    "parts/more/names.xsl",
];

const PLANT: &str = "Zürich <1> 'a' {b}";

fn path(name: &str) -> PathBuf {
    repository().join("tests/fixtures/xslt").join(name)
}

fn fixture(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn xsltproc(stylesheet: PathBuf) -> String {
    let mut command = Command::new("xsltproc");
    let output = command.args(["--stringparam", "plant", PLANT]).arg(stylesheet).arg(path("orders.xml")).output();
    let output = output.expect("xsltproc is missing: `cargo xtask test` installs it");
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The declarations start on line 2.
fn stylesheet(declarations: &str) -> String {
    let namespaces = r#"xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:erp="urn:example:erp""#;
    format!("<xsl:stylesheet version='1.0' {namespaces}>\n{declarations}</xsl:stylesheet>")
}

/// The body starts on line 3.
fn root_template(body: &str) -> String {
    stylesheet(&format!("<xsl:output method='text'/><xsl:template match='/'>\n{body}</xsl:template>"))
}

fn definition(text: &str) -> Value {
    json!({"name": "map", "stylesheet": "map.xsl", "files": [{"name": "map.xsl", "text": text}]})
}

fn transformation(document: &str) -> Value {
    json!({"document": document, "stylesheet": "map", "parameters": [["plant", PLANT], ["not declared", ""]]})
}

fn transform(server: &Server, document: &str) -> String {
    server.call("xslt.transform", transformation(document)).as_str().unwrap().into()
}

/// One server runs them all, since each would compile the module anew.
#[test]
fn stylesheets_run_as_in_xsltproc_or_are_refused() {
    let server = Server::start();
    stylesheets_give_the_same_output_however_the_files_were_saved(&server);
    expressions_have_the_same_values(&server);
    what_is_not_supported_is_refused_with_its_line_and_stores_nothing(&server);
    a_mistake_in_an_included_file_names_that_file(&server);
    a_message_is_logged_or_backs_out_with_its_text(&server);
    a_document_that_cannot_be_read_safely_fails_with_the_cause(&server);
    a_transformation_that_cannot_finish_fails_with_the_cause(&server);
}

fn stylesheets_give_the_same_output_however_the_files_were_saved(server: &Server) {
    let as_on_windows = |text: String| format!("\u{FEFF}\n\n{text}\n").replace('\n', "\r\n");
    let mislabelled = as_on_windows(fixture("orders.xml").replace("UTF-8", "ISO-8859-1"));
    for entry in &FILES[..ENTRIES] {
        let expected = xsltproc(path(entry));
        for save in [|text| text, as_on_windows] {
            let files = FILES.map(|name| json!({"name": name, "text": save(fixture(name))}));
            server.call("xslt.define", json!({"name": "map", "stylesheet": entry, "files": files}));
            assert_eq!(transform(server, &fixture("orders.xml")), expected, "{entry}");
            assert_eq!(transform(server, &mislabelled), expected, "{entry}");
        }
    }
}

fn expressions_have_the_same_values(server: &Server) {
    let expressions = fixture("expressions.txt").replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let lines: Vec<_> = expressions.lines().map(|it| format!(r#"{it}: <xsl:value-of select="{it}"/>"#)).collect();
    let text = stylesheet(&format!(
        "<xsl:output method='text' encoding='UTF-8'/>
         <xsl:decimal-format name='german' decimal-separator=',' grouping-separator='.' NaN='-'/>
         <xsl:template match='/'><xsl:for-each select='*/order[1]'>{}</xsl:for-each></xsl:template>",
        lines.join("\n")
    ));
    let file = server.folder.path().join("expressions.xsl");
    fs::write(&file, &text).unwrap();
    server.call("xslt.define", definition(&text));
    let (found, expected) = (transform(server, &fixture("orders.xml")), xsltproc(file));
    assert_eq!([found.lines().count(), expected.lines().count()], [lines.len(); 2]);
    found.split('\n').zip(expected.split('\n')).for_each(|(found, expected)| assert_eq!(found, expected));
}

fn what_is_not_supported_is_refused_with_its_line_and_stores_nothing(server: &Server) {
    let before = row(server, "xslt.stylesheets", "map");
    let refused = |text: String, line: u32, words: &str| {
        let unit = fails(server, "xslt.define", definition(&text), words);
        assert_has(&unit.to_string(), &format!("map.xsl:{line}: "));
    };
    for (declaration, words) in [
        ("<xsl:key name='k' match='a' use='.'/>", "`xsl:key` is not supported"),
        ("<xsl:attribute-set name='s'/>", "`xsl:attribute-set` is not supported"),
        ("<xsl:output method='html'/>", "`method=\"html\"` is not supported"),
        ("<xsl:output cdata-section-elements='a'/>", "`cdata-section-elements` of `xsl:output`"),
        ("<xsl:template match='/'><html/></xsl:template>", "HTML output method"),
        ("<xsl:template match=\"id('a')\"/>", "the pattern `id('a')`"),
        ("<xsl:template match='a[id(.)]' mode='unused'/>", "`id()` is not supported"),
        ("<xsl:template name='unused'><a b='{generate-id()}'/></xsl:template>", "`generate-id()` is not supported"),
        ("<xsl:template match='a' priority='high'/>", "the priority `high`"),
        ("<xsl:template name='t'/><xsl:template name='t'/>", "`t` is already defined"),
        ("<xsl:variable name='v' select='$v'/>", "`$v` depends on itself"),
        ("<xsl:include href='map.xsl'/>", "includes or imports itself"),
        ("<xsl:import href='../other.xsl'/>", "`../other.xsl` is not among the files"),
    ] {
        refused(stylesheet(declaration), 2, words);
    }
    for (body, words) in [
        ("<xsl:number/>", "`xsl:number` is not supported"),
        ("<a xsl:use-attribute-sets='s'/>", "`xsl:use-attribute-sets` is not supported"),
        ("<xsl:value-of/>", "needs the attribute `select`"),
        ("<xsl:when test='a'/>", "`xsl:when` is not allowed at this place"),
        ("<xsl:call-template name='nobody'/>", "no template named `nobody`"),
        ("<xsl:element name='a b'/>", "`a b` is not a valid name"),
        ("<a b='{c'/>", "a brace without a partner"),
        ("<xsl:for-each select='a'><xsl:sort lang='de'/></xsl:for-each>", "`lang` of `xsl:sort`"),
        ("<xsl:variable name='v'><xsl:apply-templates><xsl:sort/></xsl:apply-templates></xsl:variable>", "`xsl:sort`"),
        ("<xsl:variable name='v'><xsl:message>a</xsl:message></xsl:variable>", "`xsl:message` without `terminate`"),
        ("<xsl:variable name='v'><a/></xsl:variable><xsl:copy-of select='$v/a'/>", "cannot be used as nodes"),
    ] {
        refused(root_template(body), 3, words);
    }
    for (expression, words) in [
        ("document('orders.xml')", "`document()` is not supported"),
        ("erp:node-set(.)", "`erp:node-set()` is not supported"),
        ("namespace::*", "the axis `namespace::`"),
        ("if (a) then b else c", "is not XPath 1.0"),
        ("substring(.)", "cannot take 1 arguments"),
        ("$nothing", "`$nothing` is not declared"),
        ("nowhere:a", "the prefix `nowhere`"),
        ("format-number(1, @picture)", "as quoted text"),
        ("format-number(1, '0#')", "the picture `0#`"),
        ("a[format-number(., '0') = '1']", "inside a predicate, `format-number()`"),
        ("a[contains(. div 3, '1')]", "inside a predicate, a fraction"),
        ("a[(b | c)[1]]", "inside a predicate, a position"),
        ("a[b = count(c)]", "inside a predicate, `=` or `!=`"),
        ("(//@a)[1]", "may hold attributes"),
        (&format!("{}a{}", "not(".repeat(40), ")".repeat(40)), "too complex"),
    ] {
        refused(root_template(&format!(r#"<xsl:value-of select="{expression}"/>"#)), 3, words);
    }
    refused(stylesheet("").replace("1.0", "2.0"), 1, "`version=\"2.0\"` is not supported");
    assert_eq!(row(server, "xslt.stylesheets", "map"), before);
}

fn a_mistake_in_an_included_file_names_that_file(server: &Server) {
    for (text, words) in [
        (format!("\r\n<?xml version='1.0'?>\r\n{}", root_template("<xsl:number/>")), "lib/b.xsl:5: `xsl:number`"),
        (root_template("<a>"), "lib/b.xsl: Well-formedness error at 3:"),
    ] {
        let entry = stylesheet("<xsl:include href='lib/b.xsl'/>");
        let files = json!([{"name": "map.xsl", "text": entry}, {"name": "lib/b.xsl", "text": text}]);
        fails(server, "xslt.define", with(definition(""), "files", files), words);
    }
}

fn a_message_is_logged_or_backs_out_with_its_text(server: &Server) {
    let text = root_template(
        "<xsl:message>mapping <xsl:value-of select='*/@id'/></xsl:message>
         <xsl:variable name='unused'><xsl:if test='not(*/price)'>
           <xsl:message terminate='yes'>No \"price\" for <xsl:value-of select='*/@id'/>!</xsl:message>
         </xsl:if></xsl:variable>",
    );
    server.call("xslt.define", definition(&text));
    let unit = server.post("call/xslt.transform?wait=100s", transformation("<a id='7'><price/></a>")).expect(200);
    assert_has(&server.settled(unit["tid"].as_str().unwrap()).to_string(), "mapping 7");
    fails(server, "xslt.transform", transformation("<a id='山田 &lt;€&#x20BB7;'/>"), "No \"price\" for 山田 <€𠮷!");
}

fn a_document_that_cannot_be_read_safely_fails_with_the_cause(server: &Server) {
    server.call("xslt.define", definition(&root_template("<xsl:value-of select='count(//*)'/>")));
    let tenfold = |n| format!("<!ENTITY e{} '{}'>", n + 1, format!("&e{n};").repeat(10));
    let swelling = format!("<!DOCTYPE a [<!ENTITY e0 'ha'>{}]><a>&e9;</a>", (0..9).map(tenfold).collect::<String>());
    for (document, words) in [
        ("<a>\n<b></a>", "error at 2:"),
        ("<!DOCTYPE a [<!ENTITY e SYSTEM 'orders.xml'>]><a>&e;</a>", "Unknown entity"),
        (&swelling, "Entity expansion exceeds"),
        ("<!DOCTYPE a [<!ENTITY e '<b/>'>]><a>&e;</a>", "holds markup"),
        ("<!DOCTYPE a [<!ATTLIST a b CDATA 'c'>]><a/>", "`<!ATTLIST` is not supported"),
        ("<a>&#xFDD0;</a>", "U+FDD0"),
        (&"<a>".repeat(129), "depth of 128"),
        (&format!("<a>{}</a>", "<b/>".repeat(100_000)), "100,000 nodes"),
        (&" ".repeat((8 << 20) + 1), "XSLT takes 8388608"),
    ] {
        fails(server, "xslt.transform", transformation(document), words);
    }
    assert_eq!(transform(server, &format!("<a>{}</a>", "<b/>".repeat(99_000))), "99001");
}

fn a_transformation_that_cannot_finish_fails_with_the_cause(server: &Server) {
    for (body, words) in [
        ("<xsl:apply-templates select='.'/>", "more than 500 deep"),
        ("<xsl:param name='p'/><xsl:value-of select='$p/a'/>", "map.xsl:3: nodes are needed here"),
        ("<xsl:element name='{a}'/>", "map.xsl:3: `1 2` is not a valid name"),
        ("<b>text<xsl:attribute name='c'/></b>", "`c` is added to `b` after its children"),
    ] {
        server.call("xslt.define", definition(&root_template(body)));
        fails(server, "xslt.transform", transformation("<a>1 2</a>"), words);
    }
    fails(server, "xslt.transform", with(transformation("<a/>"), "stylesheet", "other"), "no stylesheet `other`");
}

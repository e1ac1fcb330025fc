//! The XSLT elements and attributes that a stylesheet may use. Whatever is not listed here is refused.

use crate::Result;
use crate::sheet::{Child, Element, XSLT};

/// What an element may hold.
enum Holds {
    Nothing,
    Text,
    Only(&'static str),
    /// Text, literal elements and instructions, after any number of the named element.
    Body(&'static str),
}

const DECLARATIONS: &str = "import include output strip-space preserve-space decimal-format param variable template";
const INSTRUCTIONS: &str = "apply-imports apply-templates attribute call-template choose comment copy copy-of element \
                            for-each if message processing-instruction text value-of variable";

/// An element's required attributes, its optional ones, and its content.
fn definition(name: &str) -> Option<(&'static str, &'static str, Holds)> {
    use Holds::*;
    Some(match name {
        "stylesheet" | "transform" => ("version", "id exclude-result-prefixes", Only(DECLARATIONS)),
        "import" | "include" => ("href", "", Nothing),
        "output" => (
            "",
            "method version encoding omit-xml-declaration standalone doctype-public doctype-system indent media-type",
            Nothing,
        ),
        "strip-space" | "preserve-space" => ("elements", "", Nothing),
        "decimal-format" => ("", "name decimal-separator grouping-separator NaN", Nothing),
        "template" => ("", "match name mode priority", Body("param")),
        "param" | "variable" | "with-param" => ("name", "select", Body("")),
        "apply-imports" => ("", "", Nothing),
        "apply-templates" => ("", "select mode", Only("sort with-param")),
        "call-template" => ("name", "", Only("with-param")),
        "for-each" => ("select", "", Body("sort")),
        "sort" => ("", "select data-type order", Nothing),
        "choose" => ("", "", Only("when otherwise")),
        "if" | "when" => ("test", "", Body("")),
        "otherwise" | "comment" | "copy" => ("", "", Body("")),
        "element" | "attribute" => ("name", "namespace", Body("")),
        "processing-instruction" => ("name", "", Body("")),
        "message" => ("", "terminate", Body("")),
        "copy-of" => ("select", "", Nothing),
        "value-of" => ("select", "disable-output-escaping", Nothing),
        "text" => ("", "disable-output-escaping", Text),
        _ => return None,
    })
}

/// The values of an attribute that does not take any text.
fn choices(element: &str, attribute: &str) -> Option<&'static str> {
    Some(match (element, attribute) {
        (_, "version") => "1.0",
        (_, "method") => "xml text",
        (_, "data-type") => "text number",
        (_, "order") => "ascending descending",
        (_, "omit-xml-declaration" | "standalone" | "indent" | "terminate" | "disable-output-escaping") => "yes no",
        _ => return None,
    })
}

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Checks an element and all that it holds.
pub fn check(element: &Element) -> Result {
    let Some(name) = element.xslt_name() else {
        let directive = element.attributes.iter().find(|(name, _)| name.uri == XSLT);
        return match directive.filter(|(name, _)| name.local != "exclude-result-prefixes") {
            Some((name, _)) => element.refuse(format!("the attribute `{name}` is not supported")),
            None => check_content(element, &Holds::Body("")),
        };
    };
    let Some((required, optional, holds)) = definition(name) else {
        return element.refuse(format!("`xsl:{name}` is not supported"));
    };
    if let Some(missing) = required.split_whitespace().find(|attribute| element.get(attribute).is_none()) {
        return element.refuse(format!("`xsl:{name}` needs the attribute `{missing}`"));
    }
    for (attribute, value) in element.attributes.iter().filter(|(name, _)| ["", XSLT].contains(&&*name.uri)) {
        let attribute = attribute.to_string();
        if !lists(required, &attribute) && !lists(optional, &attribute) {
            return element.refuse(format!("the attribute `{attribute}` of `xsl:{name}` is not supported"));
        }
        if let Some(choices) = choices(name, &attribute).filter(|choices| !lists(choices, value)) {
            let choices = choices.replace(' ', " or ");
            return element.refuse(format!("`{attribute}=\"{value}\"` is not supported: it must be {choices}"));
        }
    }
    if lists("param variable with-param", name) && element.get("select").is_some() && !element.children.is_empty() {
        return element.refuse(format!("`xsl:{name}` has both `select` and content"));
    }
    check_content(element, &holds)
}

fn check_content(parent: &Element, holds: &Holds) -> Result {
    let mut at_start = true;
    for child in &parent.children {
        let Child::Element(child) = child else {
            if !matches!(holds, Holds::Text | Holds::Body(_)) {
                return parent.refuse(format!("`{}` cannot hold text", parent.name));
            }
            at_start = false;
            continue;
        };
        let name = child.xslt_name();
        // Other vocabularies may keep data at the top level, which means nothing to XSLT.
        if name.is_none() && !child.name.uri.is_empty() && matches!(holds, Holds::Only(DECLARATIONS)) {
            continue;
        }
        check(child)?;
        let fits = match holds {
            Holds::Nothing | Holds::Text => false,
            Holds::Only(names) => name.is_some_and(|name| lists(names, name)),
            Holds::Body(leading) => {
                at_start &= name == Some(leading);
                at_start || name.is_none_or(|name| lists(INSTRUCTIONS, name))
            }
        };
        if !fits {
            return child.refuse(format!("`{}` is not allowed at this place in `{}`", child.name, parent.name));
        }
    }
    Ok(())
}

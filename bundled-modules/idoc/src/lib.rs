//! The bundled `idoc` module: imports IDoc definitions, and converts IDocs between flat files, XML and JSON.
//! A conversion reads one IDoc into a `tree::Idoc`, writes it and drops it, so a file is never held as a tree.

#[path = "../../../runtime/src/document/idoc.rs"]
pub mod idoc;
#[path = "../../../runtime/src/document/text.rs"]
pub mod text;
#[path = "../../../runtime/src/document/xml.rs"]
pub mod xml;

mod catalogue;
mod definition;
mod names;
mod read;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use std::borrow::Cow;

use tidegate_guest::Result;

use catalogue::Catalogue;
use definition::Definition;

tidegate_guest::module!("tidegate:idoc/idoc");

impl Guest for Module {
    fn define(definition: Vec<u8>) -> Result<Vec<IdocType>> {
        let definitions = definition::import(&decode(&definition)?)?;
        definitions.iter().for_each(catalogue::store);
        Ok(definitions.iter().map(describe).collect())
    }

    fn types() -> Result<Vec<IdocType>> {
        catalogue::all().map(|definition| Ok(describe(&definition?))).collect()
    }

    fn to_xml(document: Vec<u8>) -> Result<String> {
        convert(&document, write::Xml::default())
    }

    fn to_flat(document: Vec<u8>) -> Result<String> {
        convert(&document, write::Flat)
    }

    fn to_json(document: Vec<u8>) -> Result<String> {
        convert(&document, write::Json::default())
    }

    fn split(document: Vec<u8>) -> Result<Vec<String>> {
        Ok(idoc::split(&decode(&document)?)?.into_iter().map(|idoc| idoc.text).collect())
    }

    fn to_wit(idoc_type: String) -> Result<String> {
        Ok(write::wit(&*Catalogue::default().require(text::content(&idoc_type).trim_end())?))
    }
}

fn describe(definition: &Definition) -> IdocType {
    let segments = definition.idoc.descendants() as u32;
    IdocType { name: definition.name.clone(), basic_type: definition.basic_type.clone(), segments }
}

fn convert(document: &[u8], mut writer: impl write::Writer) -> Result<String> {
    let (text, catalogue) = (decode(document)?, Catalogue::default());
    let (mut out, mut count) = (String::with_capacity(text.len()), 0);
    read::each_idoc(&text, &catalogue, |idoc| {
        count += 1;
        writer.write(&idoc, &catalogue, &mut out).map_err(|error| format!("IDoc {count}, {error}"))
    })?;
    if count == 0 {
        return Err("the document holds no IDoc".into());
    }
    writer.finish(&mut out);
    Ok(out)
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    // JSON is UTF-8 by its standard.
    let setting = if let [b'{' | b'[', ..] = bytes.trim_ascii_start() { None } else { encoding_setting() };
    text::decode(bytes, setting.as_deref())
}

fn encoding_setting() -> Option<String> {
    // Native tests have no WASI to ask.
    let settings = if cfg!(test) { Vec::new() } else { wasi::cli::environment::get_environment() };
    settings.into_iter().find(|(name, value)| name == "ENCODING" && !value.is_empty()).map(|(_, value)| value)
}

//! Checks JSON against the part of JSON Schema that Tidegate's documents use. It is stricter than the standard in one
//! way: an object may hold no field that its schema does not name.

use std::collections::BTreeSet;

use serde_json::Value;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_of_type(value: &Value, name: &Value) -> bool {
    match name.as_str().unwrap() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        other => panic!("the type {other}"),
    }
}

/// References lead into `document`.
pub fn check(document: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let Some(named) = fit(document, schema, value)? else { return Ok(()) };
    let unknown = value.as_object().into_iter().flatten().find(|(name, _)| !named.contains(*name));
    unknown.map_or(Ok(()), |(name, _)| Err(format!(".{name} is not in the schema")))
}

/// The fields that the schema names, unless it leaves them open.
fn fit(document: &Value, schema: &Value, value: &Value) -> Result<Option<BTreeSet<String>>, String> {
    let types = if schema["type"].is_string() { std::slice::from_ref(&schema["type"]) } else { list(&schema["type"]) };
    let beyond =
        |bound: &str, side| schema[bound].as_f64().zip(value.as_f64()).is_some_and(|(b, v)| v.total_cmp(&b) == side);
    if *schema == false
        || (!types.is_empty() && !types.iter().any(|name| is_of_type(value, name)))
        || schema.get("enum").is_some_and(|words| !list(words).contains(value))
        || schema.get("const").is_some_and(|only| only != value)
        || beyond("minimum", std::cmp::Ordering::Less)
        || beyond("maximum", std::cmp::Ordering::Greater)
        || (value.is_object()
            && list(&schema["required"]).iter().any(|name| value.get(name.as_str().unwrap()).is_none()))
    {
        return Err(format!(": {:.200} does not fit {:.400}", value.to_string(), schema.to_string()));
    }
    for (index, item) in list(value).iter().enumerate() {
        let schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
        check(document, schema, item).map_err(|error| format!("[{index}]{error}"))?;
    }
    let mut named = schema.get("properties").map(|_| BTreeSet::new());
    for (name, field) in value.as_object().into_iter().flatten() {
        if let Some(schema) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
            check(document, schema, field).map_err(|error| format!(".{name}{error}"))?;
            named.get_or_insert_default().insert(name.clone());
        }
    }
    let referred = schema["$ref"].as_str().map(|pointer| document.pointer(&pointer[1..]).expect(pointer));
    let mut parts = Vec::new();
    for part in list(&schema["allOf"]).iter().chain(referred) {
        parts.push(fit(document, part, value)?);
    }
    for choices in [&schema["anyOf"], &schema["oneOf"]].map(list).into_iter().filter(|choices| !choices.is_empty()) {
        let outcomes: Vec<_> = choices.iter().map(|choice| fit(document, choice, value)).collect();
        if outcomes.iter().all(Result::is_err) {
            return outcomes[0].clone();
        }
        parts.extend(outcomes.into_iter().flatten());
    }
    parts.into_iter().flatten().for_each(|part| named.get_or_insert_default().extend(part));
    Ok(named)
}

//! The JSON Schema of a scenario file, for editors.

use serde_json::{Map, Value as Json, json};

use super::keys::{self, Takes};

/// As text. Draft 7, which is the newest that every TOML editor reads.
pub fn json_schema() -> String {
    let mut definitions = Map::new();
    let top = schema(&Takes::Table(keys::TOP), &mut definitions);
    let header = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "persistbench scenario",
        "description": "A domain model, its data and its workload. `persistbench check` also checks names, types and expressions.",
    });
    format!("{:#}\n", joined([header, top, json!({ "definitions": definitions })]))
}

fn schema(takes: &Takes, definitions: &mut Map<String, Json>) -> Json {
    let mut of = |takes: &Takes| schema(takes, definitions);
    match takes {
        Takes::Text => json!({ "type": "string" }),
        Takes::Flag => json!({ "type": "boolean" }),
        Takes::Whole(least) => json!({ "type": "integer", "minimum": least }),
        Takes::Number(most) => json!({ "type": "number", "minimum": 0, "maximum": *most as u64 }),
        Takes::Scalar => json!({ "type": ["string", "number", "boolean"] }),
        Takes::Choice(choices) => json!({ "type": "string", "enum": choices() }),
        Takes::Hinted(hints) => json!({ "type": "string", "anyOf": [{ "enum": hints() }, {}] }),
        Takes::List(item) => json!({ "type": "array", "items": of(item) }),
        Takes::Pair(item) => json!({ "type": "array", "items": of(item), "minItems": 2, "maxItems": 2 }),
        Takes::OneOrMany(item) => either(vec![of(item), of(&Takes::List(item))]),
        Takes::Named(value) => json!({ "type": "object", "additionalProperties": of(value) }),
        Takes::AnyTable => json!({ "type": "object" }),
        Takes::Either(forms) => either(forms.iter().map(of).collect()),
        Takes::Table(groups) => {
            let keys = || groups.iter().copied().flatten();
            let properties: Map<_, _> = keys()
                .map(|key| (key.name.into(), joined([json!({ "description": key.about }), of(&key.takes)])))
                .collect();
            let required: Vec<_> = keys().filter(|key| key.required).map(|key| key.name).collect();
            let mut table =
                json!({ "type": "object", "properties": properties, "additionalProperties": false });
            if !required.is_empty() {
                table["required"] = required.into();
            }
            table
        }
        Takes::Shared(name, form) => {
            let form = of(form);
            definitions.insert(name.to_string(), form);
            json!({ "$ref": format!("#/definitions/{name}") })
        }
    }
}

/// The forms are of different types, and most keywords apply to one type only. Where they can share one
/// schema, an editor names the misspelt key; of `anyOf` it says only that nothing matched.
fn either(forms: Vec<Json>) -> Json {
    if forms.iter().any(|form| form.get("enum").or(form.get("$ref")).is_some()) {
        return json!({ "anyOf": forms });
    }
    let types = |form: &Json| form["type"].as_array().cloned().unwrap_or_else(|| vec![form["type"].clone()]);
    let types: Json = forms.iter().flat_map(types).collect();
    joined(forms.into_iter().chain([json!({ "type": types })]))
}

fn joined(objects: impl IntoIterator<Item = Json>) -> Json {
    objects.into_iter().filter_map(|object| object.as_object().cloned()).flatten().collect()
}

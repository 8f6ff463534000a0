//! The OpenAPI document, made from the types that the routes read and write.

use axum::http::{Method, StatusCode};
use oncebook::Permission;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::incoming::{DEFAULT_PAGE, MAX_PAGE};
use crate::problem::Problem;

const PROBLEMS: [(&str, &str); 9] = [
    ("400", "The request is malformed, or has an unknown field. Nothing is stored under its key."),
    ("401", "The token is missing, unknown, or has ended."),
    ("403", "The token lacks the role or the account, or a second person must approve."),
    ("404", "There is no such thing within the token's reach."),
    ("408", "The body did not arrive in time."),
    ("413", "The request passes a limit of size."),
    ("422", "The book refused the request, or its key was first used with other content."),
    ("429", "Too much is waiting. Retry after `Retry-After` seconds."),
    ("503", "The store did not confirm the request. Retry it under the same key."),
];

pub struct Document {
    generator: SchemaGenerator,
    paths: Map<String, Value>,
}

/// One method of one path, while it is being described.
pub struct Operation {
    pub path: &'static str,
    /// The schema of the request, less the fields that have been placed elsewhere.
    request: Value,
    described: Value,
}

impl Default for Document {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { generator: settings.into_generator(), paths: Map::new() }
    }
}

impl Document {
    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().into()
    }

    /// Starts from the request's type, whose doc comment describes the operation.
    pub fn operation<T: JsonSchema>(&mut self, path: &'static str, needs: Permission) -> Operation {
        let request: Value = T::json_schema(&mut self.generator).into();
        let about = request["description"].as_str().unwrap_or_default().replace('\n', " ");
        let limit = if needs.needs_whole_book { ", with no limit to some accounts" } else { "" };
        let problems: Map<_, _> = PROBLEMS
            .iter()
            .map(|(status, _)| {
                ((*status).into(), json!({"$ref": format!("#/components/responses/{status}")}))
            })
            .collect();
        let described = json!({
            "operationId": std::any::type_name::<T>().rsplit("::").next(),
            "tags": [path.split('/').nth(2)],
            "summary": about.split(". ").next().map(|sentence| sentence.trim_end_matches('.')),
            "description": format!("{about}\n\nNeeds the role `{}`{limit}.", needs.role),
            "parameters": [],
            "responses": problems,
        });
        let mut operation = Operation { path, request, described };
        for name in
            path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
        {
            operation.move_field(name, "path");
        }
        operation
    }

    pub fn add(&mut self, method: &Method, operation: Operation) {
        self.paths.entry(operation.path).or_insert(json!({}))[method.as_str().to_lowercase()] =
            operation.described;
    }

    pub fn finish(mut self) -> Value {
        let problem = json!({"application/problem+json": {"schema": self.schema::<Problem>()}});
        let responses: Map<_, _> = PROBLEMS
            .iter()
            .map(|(status, about)| {
                ((*status).into(), json!({"description": about, "content": problem}))
            })
            .collect();
        let health = json!({"operationId": "GetHealth", "summary": "See that the server is up", "tags": ["health"], "security": [], "responses": {"200": {"description": "It is up."}}});
        self.paths.insert("/healthz".into(), json!({"get": health}));
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Oncebook",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Amounts are decimal strings. A token reaches one book. Retry a write under the same key until it is answered with anything but 401, 403, 408, 409, 429 or 5xx.",
            },
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "responses": responses,
                "schemas": self.generator.take_definitions(true),
            },
        })
    }
}

impl Operation {
    pub fn named(mut self, id: &str, summary: &str) -> Self {
        (self.described["operationId"], self.described["summary"]) = (id.into(), summary.into());
        self
    }

    pub fn keyed(mut self) -> Self {
        let about = "The same for every attempt at one request, bare or in quotes. A repeat gets the first status and body, with `Idempotent-Replayed: true`.";
        let schema = json!({"type": "string", "minLength": 1, "pattern": "^[ -~]+$"});
        self.add_parameter(json!({"name": "Idempotency-Key", "in": "header", "required": true, "description": about, "schema": schema}));
        self.with_dry_run()
    }

    pub fn with_dry_run(mut self) -> Self {
        let about = "Answer as the request would be answered now, but with 200, and keep nothing. The ids in the answer name nothing.";
        self.add_parameter(json!({"name": "dry_run", "in": "query", "description": about, "schema": {"type": "boolean"}}));
        self
    }

    pub fn with_json_body(mut self, max_bytes: usize) -> Self {
        let is_needed = !self.path.contains('{')
            || self.request["required"].as_array().is_some_and(|fields| !fields.is_empty());
        let content = json!({"application/json": {"schema": self.request}});
        self.described["requestBody"] = json!({"required": is_needed, "description": format!("At most {max_bytes} bytes."), "content": content});
        self
    }

    pub fn with_file_body(mut self, max_bytes: usize) -> Self {
        let content =
            json!({"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}});
        self.described["requestBody"] = json!({"required": true, "description": format!("The file, of at most {max_bytes} bytes."), "content": content});
        self
    }

    /// A form of files. The first `required` of them must be sent.
    pub fn with_form_body(mut self, parts: &[&str], required: usize, max_bytes: usize) -> Self {
        let file = json!({"type": "string", "format": "binary"});
        let properties: Map<_, _> =
            parts.iter().map(|name| ((*name).into(), file.clone())).collect();
        let schema = json!({"type": "object", "properties": properties, "required": parts[..required], "additionalProperties": false});
        self.described["requestBody"] = json!({"required": true, "description": format!("At most {max_bytes} bytes in all."), "content": {"multipart/form-data": {"schema": schema}}});
        self
    }

    /// A form that has one part several times.
    pub fn with_files_body(self, part: &str, max_bytes: usize) -> Self {
        let mut this = self.with_form_body(&[part], 1, max_bytes);
        let form = &mut this.described["requestBody"]["content"]["multipart/form-data"];
        let schema = &mut form["schema"]["properties"][part];
        *schema = json!({"type": "array", "minItems": 1, "items": schema.take()});
        this
    }

    /// Lets `format` choose between JSON and other media types, each under its name.
    pub fn or_replying_as(mut self, formats: &[(&str, &str)]) -> Self {
        let names: Vec<_> =
            ["json"].into_iter().chain(formats.iter().map(|(name, _)| *name)).collect();
        self.add_parameter(json!({"name": "format", "in": "query", "schema": {"type": "string", "enum": names, "default": "json"}}));
        for (_, media_type) in formats {
            self.described["responses"]["200"]["content"][media_type] = json!({});
        }
        self
    }

    /// Makes every field that is left a query parameter.
    pub fn with_query(mut self) -> Self {
        let names: Vec<String> = self.request["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .cloned()
            .collect();
        names.iter().for_each(|name| self.move_field(name, "query"));
        self
    }

    pub fn replying(mut self, status: StatusCode, schema: Value) -> Self {
        let content = json!({"application/json": {"schema": schema}});
        self.described["responses"]["200"] =
            json!({"description": "What a dry run would have done.", "content": content});
        self.described["responses"][status.as_str()] =
            json!({"description": "Done.", "content": content});
        self
    }

    pub fn replying_with_text(mut self, media_types: &[&str]) -> Self {
        let content: Map<_, _> =
            media_types.iter().map(|name| ((*name).into(), json!({}))).collect();
        self.described["responses"]["200"] =
            json!({"description": "The text.", "content": content});
        self
    }

    pub fn is_paged(&self) -> bool {
        self.described["parameters"]
            .as_array()
            .is_some_and(|all| all.iter().any(|parameter| parameter["name"] == "limit"))
    }

    fn move_field(&mut self, name: &str, place: &str) {
        let mut schema = self.request["properties"]
            .as_object_mut()
            .and_then(|fields| fields.shift_remove(name))
            .expect("the request has the field");
        let required = self.request.get_mut("required").and_then(Value::as_array_mut);
        let is_required = required
            .is_some_and(|names| names.extract_if(.., |required| required == name).count() > 0);
        let about = match name {
            "limit" => {
                schema = json!({"type": "integer", "minimum": 1, "maximum": MAX_PAGE, "default": DEFAULT_PAGE});
                "The most items on a page."
            }
            "after" => "The `next` of the page before. Repeat the other parameters with it.",
            _ => schema["description"].as_str().unwrap_or_default(),
        };
        let about = about.to_owned();
        self.add_parameter(json!({"name": name, "in": place, "required": is_required, "description": about, "schema": without_null(schema)}));
    }

    fn add_parameter(&mut self, parameter: Value) {
        self.described["parameters"].as_array_mut().expect("it starts as a list").push(parameter);
    }
}

/// A parameter is left out, and cannot be null.
fn without_null(mut schema: Value) -> Value {
    if let Some(first) = schema.get_mut("anyOf").and_then(|options| options.get_mut(0)) {
        return first.take();
    }
    if let Some(first) = schema.get_mut("type").and_then(|types| types.get_mut(0)) {
        schema["type"] = first.take();
    }
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    schema
}

//! The OpenAPI document, read off the table of calls.

use holdfast_protocol::VaultId;
use holdfast_protocol::api::{ApiError, Call, Role};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::table;
use super::table::{Gate, Visitor};

const ABOUT: &str = "The control plane of a Holdfast vault. Any call may be repeated after a lost reply. \
                     File data never passes through a call: it goes by the signed requests that some of them return.";
const PEOPLE: &str = "people and monitors";
const REFUSALS: [(&str, &str); 9] = [
    ("400", "The body is malformed, or breaks a rule that the message names."),
    ("401", "The token is missing, unknown, expired or revoked."),
    ("403", "The token may not make this call."),
    ("404", "There is no such vault, or it lacks what the call names."),
    ("409", "The call clashes with the vault's state, or a stored object is damaged or too new."),
    ("410", "The lease has ended."),
    ("413", "The request or its reply is past a limit."),
    ("429", "The host is over its quota."),
    ("5XX", "The service failed. After a 503 the same call may work."),
];

struct DocumentBuilder {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Visitor for DocumentBuilder {
    fn call<C: Call>(&mut self, gate: Gate<C>) {
        let request = self.schemas.subschema_for::<C>();
        let reply = self.schemas.subschema_for::<C::Reply>();
        let schema = C::json_schema(&mut self.schemas);
        self.add_call(C::NAME, tag(&gate), &callers(&gate), &schema, request, reply);
    }
}

impl DocumentBuilder {
    /// `request` and `reply` may be references. `schema` is the request's own, which has its description.
    fn add_call(&mut self, name: &str, tag: &str, callers: &str, schema: &Schema, request: Schema, reply: Schema) {
        let about = schema.get("description").and_then(Value::as_str).map(|text| format!("{text}\n\n"));
        let about = format!("{}For {callers}.", about.unwrap_or_default());
        let mut operation = self.operation(name, tag, about, content(reply));
        operation["requestBody"] = json!({"required": true, "content": content(request)});
        self.add(name, json!({"post": operation}));
    }

    fn operation(&mut self, name: &str, tag: &str, description: String, reply: Value) -> Value {
        let refusal =
            |(status, _): (&str, _)| (status.to_owned(), json!({"$ref": format!("#/components/responses/{status}")}));
        let mut responses = Map::from_iter(REFUSALS.map(refusal));
        responses.insert("200".to_owned(), json!({"description": "Done.", "content": reply}));
        let vault = self.schemas.subschema_for::<VaultId>();
        json!({
            "operationId": name,
            "tags": [tag],
            "description": description,
            "parameters": [{"name": "vault", "in": "path", "required": true, "schema": vault}],
            "responses": responses,
        })
    }

    fn add(&mut self, name: &str, item: Value) {
        self.paths.insert(format!("/v1/vaults/{{vault}}/{name}"), item);
    }

    /// Adds the one route that is not a call.
    fn add_metrics(&mut self) {
        let about = "The vault's state in the text format of Prometheus.\n\nFor whoever may call `status`.";
        let text = json!({"text/plain": {"schema": {"type": "string"}}});
        let operation = self.operation("metrics", PEOPLE, about.to_owned(), text);
        self.add("metrics", json!({"get": operation}));
    }
}

fn content(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn tag<C: Call>(gate: &Gate<C>) -> &'static str {
    match gate {
        Gate::Host(_) | Gate::HostOrImporter(_) => "hosts",
        Gate::InvitationOrTicket(_) => "invitations and tickets",
        _ => PEOPLE,
    }
}

fn callers<C: Call>(gate: &Gate<C>) -> String {
    match gate {
        Gate::Owner(_) => "the owner".to_owned(),
        Gate::Roles(roles, _) | Gate::RolesEvenWithoutVault(roles, _) => owner_and(roles),
        Gate::RolesOrLimited(roles, _) => format!("{}, and read as far as its key reaches", owner_and(roles)),
        Gate::Host(_) => "a host's backup token".to_owned(),
        Gate::HostOrImporter(_) => "a host's backup token, and for an administrator under an import's lease".to_owned(),
        Gate::InvitationOrTicket(_) => "the token that an invitation or a ticket yields".to_owned(),
    }
}

fn owner_and(roles: &[Role]) -> String {
    let names = Vec::from_iter(roles.iter().map(|role| role.name()));
    format!("the owner, and these roles: {}", names.join(", "))
}

/// The generator gives the wider integers a format and no bounds, and few validators know those formats.
fn bound_integers(schema: &mut Schema) {
    let (least, most) = match schema.get("format").and_then(Value::as_str) {
        Some("uint32") => (0, u32::MAX.into()),
        Some("uint64" | "uint") => (0, u64::MAX),
        Some("int64") => (i64::MIN, i64::MAX.unsigned_abs()),
        _ => return,
    };
    let schema = schema.ensure_object();
    schema.entry("minimum").or_insert(least.into());
    schema.entry("maximum").or_insert(most.into());
}

/// Describes every call, in OpenAPI 3.1.
pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let schemas = settings.with_transform(RecursiveTransform(bound_integers)).into_generator();
    let mut builder = DocumentBuilder { schemas, paths: Map::new() };
    table::visit(&mut builder);
    builder.add_metrics();
    let mut schemas = builder.schemas;
    let error = content(schemas.subschema_for::<ApiError>());
    let refusal = |(status, about): (&str, &str)| (status.to_owned(), json!({"description": about, "content": error}));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Holdfast", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT},
        "security": [{"token": []}],
        "paths": builder.paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": Map::from_iter(REFUSALS.map(refusal)),
            "schemas": schemas.take_definitions(true),
        },
    })
}

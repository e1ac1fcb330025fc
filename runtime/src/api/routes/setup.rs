//! The routes of modules and their tables, and of tenants with their logs, settings and tokens.

use super::{BodyLimit, Content, Table};
use crate::{
    api::{log, modules, request::Reason, tenants},
    model::{
        access::{
            Need::{Administer, Own, Read},
            Rights,
        },
        module::ModuleChange,
        settings::TenantSettings,
        tenant::Terms,
    },
};

pub fn add_modules(table: &mut Table) {
    table.add("GET /v1/modules - List the modules", Read, modules::list);
    table.add("GET /v1/modules/{name} - Show a module with its functions and versions", Read, modules::show);
    let upload = table.add("PUT /v1/modules/{name}?force - Upload a version, and activate it", Own, modules::upload);
    upload.takes_content(Content::Bytes("application/wasm")).body = BodyLimit::Module;
    let line = "PATCH /v1/modules/{name}?force - Change a module's active version or settings";
    table.add(line, Own, modules::change).takes::<ModuleChange>();
    table.add("DELETE /v1/modules/{name}?force - Delete a module", Own, modules::remove).takes::<Reason>();
    table.add("GET /v1/tables?cursor&limit - List the tables", Read, modules::list_tables);
    table.add("GET /v1/tables/{table}?prefix&cursor&limit - List the rows of a table", Read, modules::list_rows);
    for rest in [" - Read the row with the empty key", "{*key} - Read a row"] {
        table
            .add(&format!("GET /v1/tables/{{table}}/{rest}"), Read, modules::row)
            .gives_bytes("application/octet-stream");
    }
}

pub fn add_tenants(table: &mut Table) {
    let line = "GET /v1/log?level&audit&action&principal&tid&queue&destination&since&text&after&wait&cursor&limit \
                - Read or follow the log";
    table.add(line, Read, log::list);
    table.add("GET /v1/settings - Show the tenant's settings", Read, tenants::settings);
    let line = "PATCH /v1/settings - Change the tenant's settings";
    table.add(line, Own, tenants::change_settings).takes_changes_to::<TenantSettings>();
    table.add("GET /v1/usage - Show what the tenant stores and runs", Read, tenants::usage);
    table.add("GET /v1/tokens - List the tokens", Own, tenants::list_tokens);
    table.add("POST /v1/tokens - Make a token", Own, tenants::create_token).takes::<Rights>();
    table.add("DELETE /v1/tokens/{id} - Revoke a token", Own, tenants::revoke_token);
    table.add("GET /v1/tenants - List the tenants", Administer, tenants::list);
    let create = table.add("POST /v1/tenants - Create a tenant", Administer, tenants::create);
    create.takes_content(Content::Json(tenants::new_tenant_schema));
    table.add("GET /v1/tenants/{tenant} - Show a tenant's quotas and grants", Read, tenants::show);
    table.add("GET /v1/tenants/{tenant}/usage - Show what a tenant stores and runs", Read, tenants::usage);
    let line = "PATCH /v1/tenants/{tenant} - Change a tenant's quotas and grants, or suspend it";
    table.add(line, Administer, tenants::change).takes_changes_to::<Terms>();
    let line = "DELETE /v1/tenants/{tenant} - Delete a tenant with all its data";
    table.add(line, Administer, tenants::delete).takes::<Reason>();
    table.add("GET /v1/system - Show the system's name, version and limits", Administer, tenants::system);
    table.add("POST /v1/system/checkpoint - Fold the journal into the tables now", Administer, tenants::checkpoint);
}

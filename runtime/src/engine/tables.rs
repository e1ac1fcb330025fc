//! Reading the tenant's tables from outside a unit.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Engine,
    keys::{self, Parts, Space},
};
use crate::model::{Result, call::Json, error::refuse, names::TableName, view::Page};

/// A listing leaves larger values out.
const LONGEST_LISTED: usize = 16 << 10;

#[derive(Serialize, JsonSchema)]
pub struct RowView {
    key: String,
    size: usize,
    /// If it is JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Json>,
    /// If it is other text.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TableView {
    name: TableName,
}

impl Engine {
    pub fn row(&self, table: &TableName, key: &str) -> Result<Bytes> {
        match self.db.get(&keys::row(table, key))? {
            Some(value) => Ok(value),
            None => refuse!(NotFound, "the table `{table}` has no row with the key `{key}`"),
        }
    }

    pub fn list_rows(
        &self,
        table: &TableName,
        prefix: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<RowView>> {
        let table_length = keys::row(table, "").len();
        self.page(&keys::row(table, prefix), &keys::from_cursor(cursor)?, limit, |key, value| {
            let text = str::from_utf8(value).ok().filter(|text| text.len() <= LONGEST_LISTED);
            let is_json = text.is_some_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
            Ok(Some(RowView {
                key: String::from_utf8_lossy(&key[table_length..]).into(),
                size: value.len(),
                value: is_json.then(|| Json(value.clone())),
                text: text.filter(|_| !is_json).map(Into::into),
            }))
        })
    }

    /// A table exists while it has a row.
    pub fn list_tables(&self, cursor: Option<&str>, limit: usize) -> Result<Page<TableView>> {
        let (mut items, mut from) = (Vec::new(), keys::from_cursor(cursor)?);
        while let Some((key, _)) = self.db.rows(&Space::Row.key(), &from, 1)?.pop() {
            if items.len() >= limit {
                return Ok(Page { items, next: Some(keys::cursor(&from)) });
            }
            let name: TableName = keys::name_at(&key, 0)?;
            from = Space::Row.key().raw(&*name).raw([1]);
            items.push(TableView { name });
        }
        Ok(Page::whole(items))
    }
}

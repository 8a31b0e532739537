//! One space's rows, within a transaction. The only way to them is through a binding.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::graph::{
    Around, Batch, Binding, Direction, Entity, Keyed, Relation, Size, Space, no_space, not_owner,
    type_form,
};
use harness_sqlite::rusqlite::{Params, Transaction, params};
use harness_sqlite::{execute, rows};
use serde::de::DeserializeOwned;

pub fn spaces(file: &Transaction, tenant: &str) -> Result<Vec<Space>> {
    let sql = "SELECT name, id, owner = tenant FROM bindings JOIN spaces ON id = space WHERE tenant = ? ORDER BY name";
    let described = |(name, id, is_owner): (String, i64, bool)| {
        let sql =
            "SELECT tenant FROM bindings WHERE ? AND space = ? AND tenant != ? ORDER BY tenant";
        Ok(Space::new(name, is_owner).tenants(rows(
            file,
            sql,
            params![is_owner, id, tenant],
            |row| row.get(0),
        )?))
    };
    rows(file, sql, [tenant], |row| row.try_into())?.into_iter().map(described).collect()
}

/// Unless the tenant has a space of this name.
pub fn create(file: &Transaction, tenant: &str, name: &str) -> Result<()> {
    if Stored::lookup(file, tenant, name)?.is_none() {
        execute(file, "INSERT INTO spaces (owner) VALUES (?)", [tenant])?;
        execute(
            file,
            "INSERT INTO bindings VALUES (?, ?, ?)",
            params![tenant, name, file.last_insert_rowid()],
        )?;
    }
    Ok(())
}

pub struct Stored<'a> {
    file: &'a Transaction<'a>,
    id: i64,
    is_owner: bool,
}

impl<'a> Stored<'a> {
    fn lookup(file: &'a Transaction, tenant: &str, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT id, owner = tenant FROM bindings JOIN spaces ON id = space WHERE tenant = ? AND name = ?";
        Ok(rows(file, sql, [tenant, name], |row| {
            Ok(Self { file, id: row.get(0)?, is_owner: row.get(1)? })
        })?
        .pop())
    }

    pub fn find(file: &'a Transaction, tenant: &str, name: &str) -> Result<Self> {
        Self::lookup(file, tenant, name)?.ok_or_else(|| no_space(name))
    }

    pub fn owned(file: &'a Transaction, tenant: &str, name: &str) -> Result<Self> {
        Some(Self::find(file, tenant, name)?)
            .filter(|it| it.is_owner)
            .ok_or_else(|| not_owner(name))
    }

    pub fn size(&self) -> Result<Size> {
        let count = |table: &str| {
            let sql = format!("SELECT count(*) FROM {table} WHERE space = ?");
            self.file.query_row(&sql, [self.id], |row| Ok(row.get::<_, i64>(0)? as u64))
        };
        Ok(Size::new(count("entities")?, count("relations")?))
    }

    pub fn put(&self, batch: &Batch) -> Result<()> {
        let Self { file, id, .. } = self;
        for Keyed { entity, keys, stand_in, .. } in &batch.entities {
            let sql = "SELECT keys FROM entities WHERE space = ? AND id = ?";
            let before = self.parsed::<Vec<String>>(sql, params![id, entity.id])?.pop();
            if *stand_in && before.is_some() {
                continue;
            }
            for key in before.iter().flatten() {
                execute(
                    file,
                    "DELETE FROM keys WHERE space = ? AND key = ? AND entity = ?",
                    params![id, key, entity.id],
                )?;
            }
            for key in keys {
                execute(
                    file,
                    "INSERT OR IGNORE INTO keys VALUES (?, ?, ?)",
                    params![id, key, entity.id],
                )?;
            }
            let row = params![
                id,
                entity.id,
                serde_json::to_string(entity)?,
                serde_json::to_string(keys)?
            ];
            execute(file, "INSERT OR REPLACE INTO entities VALUES (?, ?, ?, ?)", row)?;
        }
        for it in &batch.relations {
            let row = params![
                id,
                it.from,
                it.kind,
                it.to,
                type_form(&it.kind),
                serde_json::to_string(it)?
            ];
            execute(file, "INSERT OR REPLACE INTO relations VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    pub fn with_keys(&self, keys: &[String], limit: usize) -> Result<Vec<Entity>> {
        let mut ids = Vec::new();
        for key in keys {
            let sql = "SELECT entity FROM keys WHERE space = ? AND key = ? LIMIT ?";
            ids.extend(rows(self.file, sql, params![self.id, key, limit as i64], |row| {
                row.get(0)
            })?);
        }
        self.entities(&ids)
    }

    pub fn closest(&self, keys: &[String], limit: usize) -> Result<Vec<Entity>> {
        let sql = "SELECT json FROM (
                SELECT entity, count(*) AS shared FROM keys WHERE space = ?1 AND key IN (SELECT value FROM json_each(?2))
                GROUP BY +entity ORDER BY shared DESC LIMIT ?3
            ) CROSS JOIN entities ON space = ?1 AND id = entity ORDER BY shared DESC";
        self.parsed(sql, params![self.id, json!(keys).to_string(), limit as i64])
    }

    pub fn entities(&self, ids: &[String]) -> Result<Vec<Entity>> {
        let sql =
            "SELECT json FROM entities WHERE space = ? AND id IN (SELECT value FROM json_each(?))";
        self.parsed(sql, params![self.id, json!(ids).to_string()])
    }

    pub fn relations(&self, asked: &Around) -> Result<Vec<Relation>> {
        let ends: &[&str] = match asked.direction {
            Direction::Out => &["source"],
            Direction::In => &["target"],
            _ => &["source", "target"],
        };
        let (ids, types) = (json!(asked.ids).to_string(), json!(asked.types).to_string());
        let mut found = Vec::<Relation>::new();
        for end in ends {
            let sql = format!(
                "SELECT json FROM relations WHERE space = ?1 AND {end} IN (SELECT value FROM json_each(?2))
                AND (?3 = '[]' OR form IN (SELECT value FROM json_each(?3)))
                AND form NOT IN (SELECT value FROM json_each(?5)) LIMIT ?4"
            );
            found.extend(self.parsed(
                &sql,
                params![self.id, ids, types, asked.limit as i64, json!(asked.except).to_string()],
            )?);
        }
        let mut seen = HashSet::new();
        found.retain(|it| seen.insert([&it.from, &it.kind, &it.to].map(String::clone)));
        found.truncate(asked.limit);
        Ok(found)
    }

    pub fn bind(&self, binding: &Binding) -> Result<()> {
        let row = params![binding.tenant, binding.space, self.id];
        match Self::lookup(self.file, &binding.tenant, &binding.space)? {
            _ if binding.remove => execute(
                self.file,
                "DELETE FROM bindings WHERE tenant = ? AND name = ? AND space = ?",
                row,
            ),
            Some(other) if other.id != self.id => Err(binding.conflict()),
            _ => execute(self.file, "INSERT OR IGNORE INTO bindings VALUES (?, ?, ?)", row),
        }
        .map(drop)
    }

    pub fn delete(&self) -> Result<()> {
        for table in ["relations", "keys", "entities", "bindings"] {
            execute(self.file, &format!("DELETE FROM {table} WHERE space = ?"), [self.id])?;
        }
        execute(self.file, "DELETE FROM spaces WHERE id = ?", [self.id]).map(drop)
    }

    fn parsed<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let texts = rows(self.file, sql, parameters, |row| row.get::<_, String>(0))?;
        texts.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
    }
}

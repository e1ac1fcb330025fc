//! Folding changes into pages. It goes in steps, since no transaction may last as long as a lease. Every step leaves
//! pages that cover all keys, and the journal stays until the last, so the next owner can begin it again.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    PostgresStore,
    lease::{fenced, numbers},
    page::{self, Draft, END, Page, Row},
    tables::KEYS_AT_ONCE,
};
use crate::{
    model::Result,
    store::{Fold, Key, PartitionId},
};

const STEP_BYTES: usize = 2 << 20;

const STEP: &str = fenced!(
    "put_pages AS (
        INSERT INTO pages SELECT * FROM unnest($3::bigint[], $4::bytea[], $5::bytea[]) WHERE (TABLE fence)
        ON CONFLICT (partition, low) DO UPDATE SET page = excluded.page
    ), drop_pages AS (
        DELETE FROM pages USING unnest($6::bigint[], $7::bytea[]) gone (partition, low)
        WHERE (pages.partition, pages.low) = (gone.partition, gone.low) AND (TABLE fence)
    ), put_values AS (
        INSERT INTO large_values SELECT * FROM unnest($8::bigint[], $9::bytea[], $10::bytea[]) WHERE (TABLE fence)
        ON CONFLICT (partition, key) DO UPDATE SET value = excluded.value
    ), drop_values AS (
        DELETE FROM large_values USING unnest($11::bigint[], $12::bytea[]) gone (partition, key)
        WHERE (large_values.partition, large_values.key) = (gone.partition, gone.key) AND (TABLE fence)
    )"
);

const FINISH: &str = fenced!(
    "ends AS (
        SELECT * FROM unnest($3::bigint[], $4::bigint[]) ends (partition, position) WHERE (TABLE fence)
    ), noted AS (
        INSERT INTO folded TABLE ends ON CONFLICT (partition) DO UPDATE SET position = excluded.position
    ), trimmed AS (
        DELETE FROM journal USING ends WHERE journal.partition = ends.partition AND journal.position <= ends.position
    )"
);

type Change<'a> = (&'a [u8], Option<&'a [u8]>);

/// Rows of the database to write, or with `None` to delete.
type Writes<T> = BTreeMap<(i64, Key), Option<T>>;

#[derive(Default)]
struct Step {
    pages: Writes<Page>,
    values: Writes<Bytes>,
    bytes: usize,
}

/// [`Writes`] as the arrays that a statement takes.
#[derive(Default)]
struct Columns<'a> {
    put: (Vec<i64>, Vec<&'a [u8]>, Vec<&'a [u8]>),
    gone: (Vec<i64>, Vec<&'a [u8]>),
}

fn columns<T>(writes: &Writes<T>, bytes: impl Fn(&T) -> &[u8]) -> Columns<'_> {
    let mut columns = Columns::default();
    for ((partition, key), write) in writes {
        match write {
            Some(write) => columns.put.extend([(*partition, &key[..], bytes(write))]),
            None => columns.gone.extend([(*partition, &key[..])]),
        }
    }
    columns
}

impl Step {
    /// Moves the page's rows into `draft`, with those of `changes` that belong to it and fit this step.
    fn merge(&mut self, page: &Page, changes: &mut &[Change], draft: &mut Draft) {
        let mut rows = page.rows_from(&[]).peekable();
        while let [(key, value), later @ ..] = *changes
            && page.covers(key)
            && self.bytes < STEP_BYTES
        {
            std::iter::from_fn(|| rows.next_if(|row| row.key < *key)).for_each(|row| draft.push(row));
            let place = || (page.partition as i64, Key::from_slice(key));
            if let Some(old) = rows.next_if(|row| row.key == *key).filter(|old| page::is_large(old.length)) {
                self.bytes += old.length;
                self.values.insert(place(), None);
            }
            match value {
                Some(value) if page::is_large(value.len()) => {
                    draft.push(Row::new(page.partition, key, value.len(), &page::digest(value)));
                    self.values.insert(place(), Some(Bytes::copy_from_slice(value)));
                }
                Some(value) => draft.push(Row::new(page.partition, key, value.len(), value)),
                None => {}
            }
            self.bytes += key.len() + value.map_or(0, <[u8]>::len);
            *changes = later;
        }
        rows.for_each(|row| draft.push(row));
        self.bytes += page.bytes.len();
    }
}

impl PostgresStore {
    pub(super) fn fold_in_steps(&self, folds: &[Fold]) -> Result<()> {
        let (mut step, mut bytes) = (Step::default(), 0);
        for fold in folds {
            let all: Vec<Change> = fold.changes.iter().map(|(key, value, _)| (key, value)).collect();
            bytes += all.iter().map(|(key, value)| key.len() + value.map_or(0, <[u8]>::len)).sum::<usize>();
            let (mut changes, mut unloaded) = (&all[..], all.len());
            while !changes.is_empty() {
                if changes.len() <= unloaded {
                    self.load_pages(fold.partition, changes)?;
                    unloaded = changes.len().saturating_sub(KEYS_AT_ONCE);
                }
                self.rewrite_page(fold.partition, &mut changes, &mut step)?;
                if step.bytes >= STEP_BYTES {
                    self.write_step(std::mem::take(&mut step))?;
                }
            }
        }
        self.write_step(step)?;
        let partitions = numbers(folds.iter().map(|fold| fold.partition));
        let positions = numbers(folds.iter().map(|fold| fold.position));
        self.write_fenced(&self.folds, &partitions, bytes, FINISH, &[&partitions, &positions])
    }

    fn load_pages(&self, partition: PartitionId, changes: &[Change]) -> Result<()> {
        let keys = changes.iter().take(KEYS_AT_ONCE).map(|(key, _)| *key);
        let lacking: Vec<_> = keys.filter(|key| self.tables.cache.get(partition, key).is_none()).collect();
        if lacking.is_empty() { Ok(()) } else { self.tables.load(partition, &lacking).map(drop) }
    }

    /// The page of the first change, and those after it while too little is left. Unless the step is then full, the
    /// next change lies beyond all that it has rewritten.
    fn rewrite_page(&self, partition: PartitionId, changes: &mut &[Change], step: &mut Step) -> Result<()> {
        let mut page = self.tables.page(partition, changes[0].0)?;
        let (low, mut draft) = (page.low.clone(), Draft::default());
        step.merge(&page, changes, &mut draft);
        while draft.is_meagre() && *page.high != *END && step.bytes < STEP_BYTES {
            page = self.tables.page(partition, &page.high)?;
            step.pages.insert((partition as i64, page.low.clone()), None);
            step.merge(&page, changes, &mut draft);
        }
        let pages = draft.into_pages(partition, &low, &page.high);
        step.pages.extend(pages.into_iter().map(|page| ((partition as i64, page.low.clone()), Some(page))));
        Ok(())
    }

    fn write_step(&self, step: Step) -> Result<()> {
        if step.pages.is_empty() {
            return Ok(());
        }
        let _stepping = self.tables.stepping.lock();
        let (pages, values) = (columns(&step.pages, |page| &page.bytes), columns(&step.values, |value| value));
        let (put, gone, put_values, gone_values) = (&pages.put, &pages.gone, &values.put, &values.gone);
        self.write_fenced(
            &self.folds,
            &put.0,
            step.bytes,
            STEP,
            &[
                &put.0,
                &put.1,
                &put.2,
                &gone.0,
                &gone.1,
                &put_values.0,
                &put_values.1,
                &put_values.2,
                &gone_values.0,
                &gone_values.1,
            ],
        )?;
        self.tables.cache.written(step.pages.into_values().flatten());
        Ok(())
    }
}

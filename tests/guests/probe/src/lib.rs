//! A well-behaved guest for the end-to-end tests. Each function makes one of the
//! server's promises visible from outside; `wit/world.wit` says what each does.

mod interfaces;

use std::{cell::RefCell, hint::black_box};

use serde::{Deserialize, Serialize};
use tidegate_guest::{self as guest, Failure, Result, Table, json, raw};

tidegate_guest::module!("test:probe/probe");

#[derive(Default, Serialize, Deserialize)]
struct Order {
    last: u64,
    count: u64,
    disorder: u64,
}

const LISTS: Table<Vec<String>> = Table::new("lists");
const COUNTERS: Table<Order> = Table::new("counters");
const SUMS: Table<u64> = Table::new("sums");

thread_local! {
    static REMEMBERED: RefCell<String> = const { RefCell::new(String::new()) };
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Guest for Module {
    fn append(list: String, item: String) -> Result {
        let mut items = LISTS.get(&list)?.unwrap_or_default();
        items.push(item);
        LISTS.put(&list, &items)
    }

    fn record(list: String, n: u64) -> Result {
        let Order { last, count, disorder } = COUNTERS.get(&list)?.unwrap_or_default();
        let disorder = disorder + u64::from(last.checked_add(1) != Some(n));
        COUNTERS.put(&list, &Order { last: n, count: count + 1, disorder })
    }

    fn put(table: String, key: String, value: String) {
        raw::put(&table, &key, value.as_bytes());
    }

    fn get(table: String, key: String) -> Option<String> {
        raw::get(&table, &key).as_deref().map(text)
    }

    fn delete(table: String, key: String) {
        raw::delete(&table, &key);
    }

    fn scan(table: String, prefix: String, after: Option<String>, limit: u32) -> Vec<(String, String)> {
        let rows = raw::scan(&table, &prefix, after.as_deref(), limit);
        rows.into_iter().map(|(key, value)| (key, text(&value))).collect()
    }

    fn claim(table: String, prefix: String, key: String, max: u32) -> bool {
        let has_room = raw::scan(&table, &prefix, None, max).len() < max as usize;
        if has_room {
            raw::put(&table, &(prefix + &key), b"true");
        }
        has_room
    }

    fn fail(message: String) -> Result {
        Err(Failure::Fail(message))
    }

    fn retry(message: String) -> Result {
        Err(Failure::Retry(message))
    }

    fn retry_until(attempt: u32) -> Result {
        match guest::attempt() {
            now if now < attempt => Err(Failure::retry(format!("attempt {now} of {attempt}"))),
            _ => Ok(()),
        }
    }

    fn need(key: String) -> Result {
        raw::get("flags", &key).ok_or_else(|| format!("flag {key} is not set"))?;
        Ok(())
    }

    fn write_then_fail(table: String, key: String) -> Result {
        raw::put(&table, &key, b"true");
        Err(Failure::fail("failed after writing"))
    }

    fn panic(message: String) {
        panic!("{message}");
    }

    fn log(message: String) {
        guest::log(&message);
    }

    fn enqueue(unit: String) -> Result<String> {
        raw::enqueue(&unit)
    }

    fn enqueue_then_fail(unit: String) -> Result {
        raw::enqueue(&unit)?;
        Err(Failure::fail("failed after enqueueing"))
    }

    fn whoami() -> Identity {
        Identity {
            tid: guest::tid(),
            attempt: guest::attempt(),
            principal: guest::principal(),
            origin: guest::origin(),
        }
    }

    fn busy(rounds: u64) -> u64 {
        (0..rounds).fold(1, |state: u64, round| (state ^ round).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23))
    }

    fn slow_add(key: String, rounds: u64) -> Result {
        let sum = SUMS.get(&key)?.unwrap_or(0);
        // The first `black_box` keeps the work after the read, and the second before the write.
        black_box(Self::busy(black_box(rounds)));
        SUMS.put(&key, &(sum + 1))
    }

    fn remember(value: String) -> String {
        REMEMBERED.replace(value)
    }

    fn reply(tid: String, results: String) {
        raw::put("replies", &tid, results.as_bytes());
    }

    fn alert(cause: String, scope: String, count: u64, recovered: bool) -> Result {
        let alert = json!({ "cause": cause, "scope": scope, "count": count, "recovered": recovered });
        Self::append("alerts".into(), alert.to_string())
    }

    fn length(body: Vec<u8>) -> u64 {
        body.len() as u64
    }

    fn shout(text: String) -> String {
        text.to_uppercase()
    }

    fn churn(rounds: u32) -> u64 {
        let mut blocks: [Vec<u8>; 7] = Default::default();
        let mut total = 0;
        for round in 0..rounds as usize {
            let slot = round % blocks.len();
            assert!(blocks[slot].iter().all(|&byte| byte == slot as u8), "two blocks overlap");
            blocks[slot] = black_box(vec![slot as u8; 1 << (round % 21)]);
            total += blocks[slot].len() as u64;
        }
        total
    }
}

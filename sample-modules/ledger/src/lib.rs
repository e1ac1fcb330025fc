//! Accounts with balances. A posting that ran twice or a transfer that ran halfway would show in
//! the totals, so the benchmark and the crash tests use this module.

use serde::{Deserialize, Serialize};
use tidegate_guest::{Result, Table};

tidegate_guest::module!("sample:ledger/ledger");

#[derive(Default, Serialize, Deserialize)]
struct Account {
    balance: i64,
    postings: u64,
}

const ACCOUNTS: Table<Account> = Table::new("accounts");

impl Guest for Module {
    fn post(account: String, amount: i64) -> Result<i64> {
        let old = ACCOUNTS.get(&account)?.unwrap_or_default();
        let balance = old.balance.checked_add(amount).ok_or_else(|| format!("the balance of {account} overflows"))?;
        ACCOUNTS.put(&account, &Account { balance, postings: old.postings + 1 })?;
        Ok(balance)
    }

    fn transfer(from: String, to: String, amount: u64) -> Result<Outcome> {
        let funds = Self::balance(from.clone())?;
        // A refusal is an answer and not a failure, which would block the queue.
        let Some(amount) = i64::try_from(amount).ok().filter(|&amount| amount <= funds) else {
            return Ok(Outcome::InsufficientFunds);
        };
        // The second posting reads what the first wrote, so `from` may equal `to`.
        Self::post(from, -amount)?;
        Self::post(to, amount)?;
        Ok(Outcome::Done)
    }

    fn balance(account: String) -> Result<i64> {
        Ok(ACCOUNTS.get(&account)?.unwrap_or_default().balance)
    }
}

#[cfg(test)]
mod tests {
    use tidegate_guest::{Failure, json, testing::Host};

    use super::*;

    fn host_with(a: i64, b: i64) -> Host {
        let mut host = Host::new();
        host.run(|| Module::post("a".into(), a).and(Module::post("b".into(), b))).unwrap();
        host
    }

    fn balances(host: &mut Host) -> [i64; 2] {
        ["a", "b"].map(|account| host.run(|| Module::balance(account.into())).unwrap())
    }

    #[test]
    fn postings_add_up_and_are_counted() {
        let mut host = host_with(10, 0);
        assert_eq!(host.run(|| Module::post("a".into(), -25)), Ok(-15));
        assert_eq!(host.get(&Table::new("accounts"), "a"), Some(json!({ "balance": -15, "postings": 2 })));
    }

    #[test]
    fn a_transfer_moves_money_only_if_it_is_there() {
        for (to, amount, outcome, after) in [
            ("b", 10, Outcome::Done, [0, 10]),
            ("a", 10, Outcome::Done, [10, 0]),
            ("b", 11, Outcome::InsufficientFunds, [10, 0]),
            ("b", u64::MAX, Outcome::InsufficientFunds, [10, 0]),
        ] {
            let mut host = host_with(10, 0);
            assert_eq!(host.run(|| Module::transfer("a".into(), to.into(), amount)), Ok(outcome));
            assert_eq!(balances(&mut host), after);
        }
    }

    #[test]
    fn an_overflow_backs_the_whole_transfer_out() {
        let mut host = host_with(10, i64::MAX);
        let outcome = host.run(|| Module::transfer("a".into(), "b".into(), 1));
        assert_eq!(outcome, Err(Failure::fail("the balance of b overflows")));
        assert_eq!(balances(&mut host), [10, i64::MAX]);
    }
}

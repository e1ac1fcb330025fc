//! The functions that `wit/world.wit` declares.
//! Returning `Ok` commits a function's writes; an error or a panic backs them out.

use serde::{Deserialize, Serialize};
use tidegate_guest::{Failure, Result, Table, log};

tidegate_guest::module!("local:module/module");

#[derive(Default, Serialize, Deserialize)]
struct Visits {
    count: u64,
}

const VISITS: Table<Visits> = Table::new("visits");

impl Guest for Module {
    fn greet(name: String) -> Result<String> {
        if name.is_empty() {
            return Err(Failure::fail("the name is empty"));
        }
        let count = VISITS.get(&name)?.unwrap_or_default().count + 1;
        VISITS.put(&name, &Visits { count })?;
        log!("greeted {name}");
        Ok(format!("Hello, {name}! This is visit {count}."))
    }
}

#[cfg(test)]
mod tests {
    use tidegate_guest::testing::Host;

    use super::*;

    #[test]
    fn visits_are_counted() {
        let mut host = Host::new();
        host.put(&VISITS, "Ada", &Visits { count: 1 });
        assert_eq!(host.run(|| Module::greet("Ada".into())), Ok("Hello, Ada! This is visit 2.".into()));
        assert_eq!(host.get(&VISITS, "Ada").map(|visits| visits.count), Some(2));
    }

    #[test]
    fn an_empty_name_fails() {
        assert_eq!(Host::new().run(|| Module::greet(String::new())), Err(Failure::fail("the name is empty")));
    }
}

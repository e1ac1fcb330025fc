//! Two functions that work in one order only, which shows what a queue is for:
//! a carrier must be created before it can be named.

use serde::{Deserialize, Serialize};
use tidegate_guest::{Failure, Result, Table};

tidegate_guest::module!("sample:flights/flights");

#[derive(Serialize, Deserialize)]
struct Carrier {
    id: String,
    name: Option<String>,
}

const CARRIERS: Table<Carrier> = Table::new("carriers");

impl Guest for Module {
    fn create_flight(NewCarrier { id }: NewCarrier) -> Result {
        if CARRIERS.contains(&id) {
            return Err(Failure::fail(format!("carrier {id} already exists")));
        }
        CARRIERS.put(&id, &Carrier { id: id.clone(), name: None })
    }

    fn update_flight(NamedCarrier { id, name }: NamedCarrier) -> Result {
        let mut carrier = CARRIERS.get(&id)?.ok_or_else(|| format!("carrier {id} does not exist"))?;
        carrier.name = Some(name);
        CARRIERS.put(&id, &carrier)
    }
}

#[cfg(test)]
mod tests {
    use tidegate_guest::{json, testing::Host};

    use super::*;

    fn create() -> Result {
        Module::create_flight(NewCarrier { id: "XX".into() })
    }

    fn update() -> Result {
        Module::update_flight(NamedCarrier { id: "XX".into(), name: "XX AIRLINES".into() })
    }

    #[test]
    fn a_carrier_is_created_and_then_named() {
        let (mut host, stored) = (Host::new(), Table::new("carriers"));
        assert_eq!(host.run(create), Ok(()));
        assert_eq!(host.get(&stored, "XX"), Some(json!({ "id": "XX", "name": null })));
        assert_eq!(host.run(update), Ok(()));
        assert_eq!(host.get(&stored, "XX"), Some(json!({ "id": "XX", "name": "XX AIRLINES" })));
    }

    #[test]
    fn any_other_order_fails() {
        let mut host = Host::new();
        assert_eq!(host.run(update), Err(Failure::fail("carrier XX does not exist")));
        assert_eq!(host.run(create), Ok(()));
        assert_eq!(host.run(create), Err(Failure::fail("carrier XX already exists")));
    }
}

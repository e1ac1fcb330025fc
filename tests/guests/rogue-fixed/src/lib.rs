//! The fix for `rogue`: the same functions, each returning at once.
//! Tests upload it over `rogue` and retry, to show that a blocked queue then drains.

use tidegate_guest::Result;

tidegate_guest::module!("test:rogue/rogue");

impl Guest for Module {
    fn spin() {}

    fn recurse() {}

    fn hog() {}

    fn huge_result(_megabytes: u32) -> String {
        String::new()
    }

    fn endless_log() {}

    fn endless_writes() {}

    fn endless_reads() {}

    fn endless_enqueue() -> Result {
        Ok(())
    }

    fn chain(_n: u64) -> Result {
        Ok(())
    }

    fn trap() {}
}

#[test]
fn the_world_is_the_same_as_rogues() {
    assert_eq!(include_str!("../wit/world.wit"), include_str!("../../rogue/wit/world.wit"));
}

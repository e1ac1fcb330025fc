//! The exported interfaces, which test how the server names functions
//! and carries values between JSON and WIT.

use crate::Module;
use crate::exports::test::probe::types::{Access, Color, Person, Shape};
use crate::exports::test::probe::{handles, left, right, types};

macro_rules! echo {
    ($($name:ident: $type:ty,)*) => {
        $(fn $name(value: $type) -> $type {
            value
        })*
    };
}

impl types::Guest for Module {
    echo! {
        echo_u8: u8,
        echo_s64: i64,
        echo_u64: u64,
        echo_f32: f32,
        echo_f64: f64,
        echo_char: char,
        echo_bool: bool,
        echo_string: String,
        echo_enum: Color,
        echo_bytes: Vec<u8>,
        echo_list: Vec<i32>,
        echo_tuple: (String, u32, bool),
        echo_flags: Access,
        echo_record: Person,
        echo_option: Option<u32>,
        echo_nested_option: Option<Option<u32>>,
        echo_variant: Shape,
        decide: Result<u32, String>,
    }

    fn echo_result(value: Result<u32, String>) -> Result<Result<u32, String>, ()> {
        Ok(value)
    }
}

pub struct Counter(u32);

impl handles::GuestCounter for Counter {
    fn new(start: u32) -> Self {
        Self(start)
    }

    fn value(&self) -> u32 {
        self.0
    }
}

impl handles::Guest for Module {
    type Counter = Counter;

    fn open() -> handles::Counter {
        handles::Counter::new(Counter(0))
    }
}

impl left::Guest for Module {
    fn same() -> String {
        "left".into()
    }
}

impl right::Guest for Module {
    fn same() -> String {
        "right".into()
    }
}

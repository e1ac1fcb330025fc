//! Writes the path of this crate's WIT folder into a macro, so that modules need no copy of `host.wit`.
//! It takes a build script because wit-bindgen reads paths only from literals.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let host_wit = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("wit");
    let host_wit = host_wit.to_str().ok_or("the path of tidegate-guest is not UTF-8")?;
    let source = format!(
        "#[doc(hidden)]
        #[macro_export]
        macro_rules! __generate {{
            ($($options:tt)*) => {{
                $crate::__private::wit_bindgen::generate!({{ path: [{host_wit:?}, \"wit\"], $($options)* }});
            }};
        }}"
    );
    fs::write(Path::new(&env::var("OUT_DIR")?).join("generate.rs"), source)?;
    println!("cargo::rerun-if-changed=wit");
    Ok(())
}

//! `document/text.rs`: bytes to text and back.

use super::assert_fails;
use crate::text::{check_label, decode, encode};

#[test]
fn the_mark_wins_then_the_declaration_then_the_setting() {
    let declared =
        |label: &str, rest: &[u8]| [format!("<?xml version='1.0' encoding='{label}'?>").as_bytes(), rest].concat();
    let clean = "<?xml version='1.0' encoding='UTF-8'?>é";
    let marked = [b"\xef\xbb\xbf", &declared("latin1", "é".as_bytes())[..]].concat();
    for bytes in [marked, declared("ISO-8859-1", b"\xe9"), declared("utf-16", "é".as_bytes())] {
        assert_eq!(decode(&bytes, Some("Shift_JIS")).unwrap(), clean);
    }
    assert_eq!(decode(b"<?xml version='1.0'?>\xe9", Some("windows-1252")).unwrap(), "<?xml version='1.0'?>é");
    assert_eq!(decode(b"\x93\x8c\x8b\x9e", Some("shift_jis")).unwrap(), "東京");
    assert_eq!(decode(b"\xfe\xff\0\xe9", None).unwrap(), "é");
    assert_eq!(decode(b"<\0?\0", None).unwrap(), "<?");
}

#[test]
fn invalid_bytes_and_unknown_encodings_are_refused() {
    assert_fails(decode(b"one\ntw\xe9\n", None), "line 2: the byte at offset 6 is not valid UTF-8");
    assert_fails(
        decode(&[&[b'\n'; 40_000][..], b"\x93"].concat(), Some("sjis")),
        "line 40001: the byte at offset 40000",
    );
    assert_fails(decode(b"<?xml version='1.0' encoding='klingon'?>", None), "\"klingon\" is unknown");
    assert_fails(check_label("iso-2022-kr"), "is unknown");
    assert_eq!(check_label(" Latin1 "), Ok(()));
}

#[test]
fn encoded_xml_names_its_encoding_and_decodes_again() {
    let text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?><a>{}</a>", "東京".repeat(9000));
    for label in ["UTF-8", "UTF-16", "UTF-16BE", "Shift_JIS", "gb18030"] {
        assert_eq!(decode(&encode(&text, label).unwrap(), None).unwrap(), text, "{label}");
    }
    let latin = encode("<?xml version='1.0' standalone='yes'?>é", "ISO-8859-1").unwrap();
    assert_eq!(latin, b"<?xml version='1.0' encoding=\"ISO-8859-1\" standalone='yes'?>\xe9");
}

#[test]
fn a_character_that_the_encoding_lacks_is_refused() {
    assert_eq!(encode("€", "windows-1252").unwrap(), b"\x80");
    assert_fails(encode("a\n東", "windows-1252"), "line 2: '東' (U+6771) cannot be written in windows-1252");
    assert_fails(encode("€", "ISO-8859-1"), "'€'");
    assert_fails(encode("é", "US-ASCII"), "'é'");
}
